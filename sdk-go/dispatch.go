package weir

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

// DispatchOptions are all optional, and a nil pointer sets none.
type DispatchOptions struct {
	// IdempotencyKey returns the run that holds the key, if there is one, and then starts nothing.
	IdempotencyKey string
	// RejectMismatch fails with AlreadyExists where Mismatch would have been true.
	RejectMismatch bool
	Labels         map[string]string
	// Budget has the limits that replace the definition's, for this run. The function Budget makes one.
	Budget *pb.Budget
	// Signal goes to the run that holds the key, new or not, in the commit that would start it.
	Signal *Signal
	// Traceparent is the W3C trace context that the run's tasks will carry. Defaults to what the client's function gives.
	Traceparent string
}

var traceContext = regexp.MustCompile(`^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}(-[!-~]+)?$`)

// Dispatched is a run's handle, with what the dispatch found.
type Dispatched struct {
	*Run
	// Created is false when the key was in use, which an earlier attempt of the same call can have caused.
	Created bool
	// Mismatch means that the key's run has another workflow name or input.
	Mismatch bool
	// DuplicateSignal means that the run already had the signal's id.
	DuplicateSignal bool
}

// Register stores a definition under its name and version, and returns its hash. A new version becomes the default.
func (c *Client) Register(ctx context.Context, workflow *Workflow) (string, error) {
	return c.register(ctx, workflow, nil)
}

// RegisterVersion is Register with the choice of whether this version, new or known, becomes the default.
func (c *Client) RegisterVersion(ctx context.Context, workflow *Workflow, makeDefault bool) (string, error) {
	return c.register(ctx, workflow, &makeDefault)
}

func (c *Client) register(ctx context.Context, workflow *Workflow, makeDefault *bool) (string, error) {
	if workflow == nil {
		return "", invalid("the workflow is nil")
	}
	response, err := Call(ctx, c, c.workflows.RegisterWorkflow, &pb.RegisterWorkflowRequest{Definition: workflow.definition, MakeDefault: makeDefault})
	return response.GetDefinitionHash(), err
}

// Definition returns a definition that was registered or dispatched in this namespace.
func (c *Client) Definition(ctx context.Context, hash string) (*pb.Workflow, error) {
	response, err := Call(ctx, c, c.workflows.GetDefinition, &pb.GetDefinitionRequest{DefinitionHash: hash})
	return response.GetDefinition(), err
}

// Dispatch starts a run. The input is anything that encodes as a JSON object, or nil.
func (c *Client) Dispatch(ctx context.Context, target Target, input any, options *DispatchOptions) (*Dispatched, error) {
	response, err := c.dispatch(ctx, target, input, options, nil)
	if err != nil {
		return nil, err
	}
	return &Dispatched{c.Run(response.GetRun().GetId()), response.Created, response.Mismatch, response.DuplicateSignal}, nil
}

// Execute is Dispatch and then Result, in one call if the run is short.
func (c *Client) Execute(ctx context.Context, target Target, input, into any, options *DispatchOptions) error {
	response, err := c.dispatch(ctx, target, input, options, hold)
	if err != nil {
		return err
	}
	if Ended(response.Run) {
		return resultOf(response.Run, into)
	}
	return c.Run(response.GetRun().GetId()).Result(ctx, into)
}

func (c *Client) dispatch(ctx context.Context, target Target, input any, options *DispatchOptions, wait *durationpb.Duration) (*pb.DispatchResponse, error) {
	if target == nil || target == (*Workflow)(nil) || target == (*Ref)(nil) {
		return nil, invalid("the target is nil: give a workflow or a Ref")
	}
	if options == nil {
		options = &DispatchOptions{}
	}
	if key := options.IdempotencyKey; key != "" && strings.TrimSpace(key) == "" {
		return nil, invalid("IdempotencyKey must not be blank")
	}
	inputJSON, err := objectJSON("the input", input)
	if err != nil {
		return nil, err
	}
	request := &pb.DispatchRequest{
		InitialState:   &pb.DispatchRequest_InputJson{InputJson: inputJSON},
		IdempotencyKey: orRandom(options.IdempotencyKey),
		RejectMismatch: options.RejectMismatch,
		Labels:         options.Labels,
		Budget:         options.Budget,
		Wait:           wait,
	}
	if first := options.Signal; first != nil {
		data, err := objectJSON("the signal's data", first.Data)
		if err != nil {
			return nil, err
		}
		request.Signal = &pb.FirstSignal{Name: first.Name, SignalId: orRandom(first.ID), Payload: &pb.FirstSignal_DataJson{DataJson: data}}
	}
	if ctx, err = c.traced(ctx, options.Traceparent); err != nil {
		return nil, err
	}
	response, err := c.sendDispatch(ctx, target, request)
	if err != nil {
		return nil, err
	}
	// Only an earlier attempt of this very call can have used a generated key or id.
	response.Created = response.Created || options.IdempotencyKey == ""
	response.DuplicateSignal = response.DuplicateSignal && options.Signal != nil && options.Signal.ID != ""
	return response, nil
}

func (c *Client) traced(ctx context.Context, traceparent string) (context.Context, error) {
	if traceparent == "" && c.options.Traceparent != nil {
		traceparent = c.options.Traceparent(ctx)
	}
	if traceparent == "" {
		return ctx, nil
	}
	if !traceContext.MatchString(traceparent) {
		return nil, invalid("the traceparent %q is not a W3C trace context", traceparent)
	}
	headers, _ := metadata.FromOutgoingContext(ctx)
	headers = metadata.Join(headers)
	headers.Set("traceparent", traceparent)
	return metadata.NewOutgoingContext(ctx, headers), nil
}

func (c *Client) sendDispatch(ctx context.Context, target Target, request *pb.DispatchRequest) (*pb.DispatchResponse, error) {
	send := func() (*pb.DispatchResponse, error) {
		wrapped := &pb.BatchCall{Call: &pb.BatchCall_Dispatch{Dispatch: request}}
		return batched(ctx, c, c.workflows.Dispatch, request, wrapped, (*pb.BatchAnswer).GetDispatch)
	}
	workflow, inline := target.(*Workflow)
	if inline && workflow.hash.Load() != nil {
		request.Target = &pb.DispatchRequest_DefinitionHash{DefinitionHash: *workflow.hash.Load()}
		if response, err := send(); status.Code(err) != codes.NotFound {
			return response, err
		}
	}
	target.aim(request)
	response, err := send()
	// A run that already held the key may have any other definition.
	if inline && response.GetCreated() {
		workflow.hash.Store(new(response.GetRun().GetDefinitionHash()))
	}
	return response, err
}

// orRandom supplies the id that makes a call safe to repeat.
func orRandom(id string) string {
	if id == "" {
		return rand.Text()
	}
	return id
}
