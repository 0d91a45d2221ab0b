package weir

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

// Shorter than the idle timeouts of common proxies.
var hold = durationpb.New(25 * time.Second)

// Keeps a replica that answers held calls at once, as when it drains, from being called in a tight loop.
const minHold = 20 * time.Millisecond

// Run is a handle on one run. Of its status, it keeps only the visit of a gate that the program has last seen.
type Run struct {
	// ID is empty in a handle from RunByKey.
	ID     string
	key    string
	client *Client
	seen   atomic.Pointer[gateVisit]
}

// gateVisit has a name if a handler asks.
type gateVisit struct{ step, name, id string }

// Signal is a message for a run.
type Signal struct {
	Name string
	// Data is anything that encodes as a JSON object, or nil.
	Data any
	// ID is optional. The run takes each id once.
	ID string
}

// Answer is for the gate that a run is at.
type Answer struct {
	Answer pb.GateAnswer
	// Step is optional, and names the gate.
	Step string
	Data any
	// ID is optional. The run takes each id once.
	ID string
	// VisitID is that of a status's Wait. Empty means the one that Status or Watch last gave.
	VisitID string
}

// Run makes no call.
func (c *Client) Run(id string) *Run { return &Run{ID: id, client: c} }

// RunByKey addresses the run that holds an idempotency key. It makes no call.
func (c *Client) RunByKey(key string) *Run { return &Run{key: key, client: c} }

// Ended tells whether a run has completed, failed or been cancelled.
func Ended(run *pb.Run) bool {
	status := run.GetStatus()
	return status == pb.RunStatus_RUN_STATUS_COMPLETED || status == pb.RunStatus_RUN_STATUS_FAILED || status == pb.RunStatus_RUN_STATUS_CANCELLED
}

// Status returns the run as it is now, with its state.
func (r *Run) Status(ctx context.Context) (*pb.Run, error) {
	run, err := r.get(ctx, nil)
	r.show(run)
	return run, err
}

// show is only for the calls that a program makes in order to look. The status in the reply to a retry or a
// resumption may be at the next visit already, and mostly goes unread: an answer that is sent twice would pass it.
func (r *Run) show(run *pb.Run) {
	if run != nil {
		r.seen.Store(&gateVisit{run.CurrentStep, run.Wait.GetName(), run.Wait.GetVisitId()})
	}
}

// Result waits for the run to end, and decodes its last state unless `into` is nil. A run that did not
// complete gives a *RunFailedError or a *RunCancelledError. The context's end leaves the run alone.
func (r *Run) Result(ctx context.Context, into any) error {
	for {
		earliest := time.Now().Add(minHold)
		run, err := r.get(ctx, hold)
		if err != nil {
			return err
		}
		if Ended(run) {
			return resultOf(run, into)
		}
		if err := transport.Sleep(ctx, time.Until(earliest)); err != nil {
			return err
		}
	}
}

// Signal delivers a signal, now or when the run waits for it, and tells whether the run already had its ID.
func (r *Run) Signal(ctx context.Context, signal Signal) (duplicate bool, err error) {
	data, err := objectJSON("the signal's data", signal.Data)
	if err != nil {
		return false, err
	}
	request := about(r, &pb.SignalRequest{Name: signal.Name, SignalId: orRandom(signal.ID), Payload: &pb.SignalRequest_DataJson{DataJson: data}})
	wrapped := &pb.BatchCall{Call: &pb.BatchCall_Signal{Signal: request}}
	response, err := batched(ctx, r.client, r.client.workflows.Signal, request, wrapped, (*pb.BatchAnswer).GetSignal)
	return response.GetDuplicate() && signal.ID != "", err
}

// AnswerGate answers the gate that the run is at, and tells whether the run already had the answer's ID.
func (r *Run) AnswerGate(ctx context.Context, answer Answer) (duplicate bool, err error) {
	data, err := objectJSON("the answer's data", answer.Data)
	if err != nil {
		return false, err
	}
	request := &pb.AnswerGateRequest{Answer: answer.Answer, Step: answer.Step, AnswerId: orRandom(answer.ID), Payload: &pb.AnswerGateRequest_DataJson{DataJson: data}}
	request.VisitId = answer.VisitID
	if seen := r.seen.Load(); seen != nil && (answer.Step == "" || answer.Step == seen.step || answer.Step == seen.name) {
		request.VisitId = cmp.Or(answer.VisitID, seen.id)
	}
	response, err := Call(ctx, r.client, r.client.workflows.AnswerGate, about(r, request))
	return response.GetDuplicate() && answer.ID != "", err
}

// Cancel ends a live or failed run for good.
func (r *Run) Cancel(ctx context.Context, reason string) (*pb.Run, error) {
	return change(ctx, r, r.client.workflows.CancelRun, &pb.CancelRunRequest{Reason: reason})
}

// CancelTree cancels the run and all its descendants.
func (r *Run) CancelTree(ctx context.Context, reason string) (*pb.Run, error) {
	return change(ctx, r, r.client.workflows.CancelRun, &pb.CancelRunRequest{Reason: reason, Cascade: true})
}

// Retry resumes a failed run from the step that failed.
func (r *Run) Retry(ctx context.Context) (*pb.Run, error) { return r.RetryWithID(ctx, "") }

// RetryWithID is Retry with an id, which the run takes once.
func (r *Run) RetryWithID(ctx context.Context, id string) (*pb.Run, error) {
	return change(ctx, r, r.client.workflows.RetryRun, &pb.RetryRunRequest{RetryId: orRandom(id)})
}

// SetBudget replaces the limits that are set here, and leaves the others.
func (r *Run) SetBudget(ctx context.Context, budget *pb.Budget) (*pb.Run, error) {
	return change(ctx, r, r.client.workflows.SetBudget, &pb.SetBudgetRequest{Budget: budget})
}

// Pause holds the run back. Tasks in flight finish, and signals are stored.
func (r *Run) Pause(ctx context.Context) (*pb.Run, error) {
	return change(ctx, r, r.client.workflows.PauseRun, &pb.PauseRunRequest{})
}

// Resume lets a paused run go on.
func (r *Run) Resume(ctx context.Context) (*pb.Run, error) {
	return change(ctx, r, r.client.workflows.ResumeRun, &pb.ResumeRunRequest{})
}

// CreateToken makes a token with which a browser can do this much with this run, and nothing else.
// A lifetime of 0 means 15 minutes, and it may be a day at most.
func (r *Run) CreateToken(ctx context.Context, lifetime time.Duration, rights ...pb.RunRight) (*pb.CreateRunTokenResponse, error) {
	request := about(r, &pb.CreateRunTokenRequest{Rights: rights})
	if lifetime != 0 {
		request.Lifetime = durationpb.New(lifetime)
	}
	return Call(ctx, r.client, r.client.workflows.CreateRunToken, request)
}

func change[Req proto.Message, Res interface{ GetRun() *pb.Run }](ctx context.Context, r *Run, send method[Req, Res], request Req) (*pb.Run, error) {
	response, err := Call(ctx, r.client, send, about(r, request))
	return response.GetRun(), err
}

func (r *Run) get(ctx context.Context, wait *durationpb.Duration) (*pb.Run, error) {
	request := about(r, &pb.GetRunRequest{Wait: wait})
	wrapped := &pb.BatchCall{Call: &pb.BatchCall_GetRun{GetRun: request}}
	response, err := batched(ctx, r.client, r.client.workflows.GetRun, request, wrapped, (*pb.BatchAnswer).GetGetRun)
	return response.GetRun(), err
}

// about sets the oneof `run`, which has a different Go type in every request.
func about[Req proto.Message](r *Run, request Req) Req {
	field, value := protoreflect.Name("run_id"), r.ID
	if r.key != "" {
		field, value = "idempotency_key", r.key
	}
	message := request.ProtoReflect()
	message.Set(message.Descriptor().Fields().ByName(field), protoreflect.ValueOfString(value))
	return request
}

func resultOf(run *pb.Run, into any) error {
	switch {
	case run.Status == pb.RunStatus_RUN_STATUS_FAILED:
		return &RunFailedError{run}
	case run.Status == pb.RunStatus_RUN_STATUS_CANCELLED:
		return &RunCancelledError{run}
	case into == nil:
		return nil
	}
	return Decode(run.StateJson, into)
}
