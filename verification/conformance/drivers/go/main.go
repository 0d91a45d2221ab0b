// The conformance driver of the Go SDK. ../../README.md has the protocol.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/status"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

type fields = map[string]any

type request struct {
	ID                                     int
	Op, Client, Address, Namespace, Token  string
	CaPem, Built, Workflow, InputJSON, Key string
	RunID, Name, DataJSON, SignalID        string
	Reason, Worker, Queue, TokenFile       string
	AfterPosition, Text, ContentType       string
	Rights                                 []string
	MaxArtifactBytes                       *int64
	LifetimeMs                             int
	RejectMismatch                         bool
	MaxStateBytes                          *int32
	AfterSequence, Units                   int64
	RetryForMs, GraceMs, Concurrency       int
}

var (
	clients, workers sync.Map
	writing          sync.Mutex
)

func main() {
	for lines := json.NewDecoder(os.Stdin); ; {
		var r request
		if err := lines.Decode(&r); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		go func() {
			if result, err := carryOut(context.Background(), r); err != nil {
				write(fields{"id": r.ID, "error": describe(err)})
			} else {
				write(fields{"id": r.ID, "result": result})
			}
		}()
	}
}

func write(line fields) {
	writing.Lock()
	defer writing.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(line); err != nil {
		log.Fatal(err)
	}
}

// troubles sends each line of a log as a notice.
type troubles struct{}

func (troubles) Write(line []byte) (int, error) {
	write(fields{"notice": "trouble", "message": string(line)})
	return len(line), nil
}

func connect(r request) error {
	options := weir.Options{Address: r.Address, Namespace: r.Namespace, Token: r.Token, RetryFor: time.Duration(r.RetryForMs) * time.Millisecond}
	if r.TokenFile != "" {
		options.TokenFunc = func(context.Context) (string, error) {
			token, err := os.ReadFile(r.TokenFile)
			return string(token), err
		}
	}
	if r.CaPem != "" {
		options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		options.TLS.RootCAs.AppendCertsFromPEM([]byte(r.CaPem))
	}
	client, err := weir.NewClient(options)
	clients.Store(r.Client, client)
	return err
}

func carryOut(ctx context.Context, r request) (fields, error) {
	if r.Op == "connect" {
		return fields{}, connect(r)
	}
	stored, _ := clients.Load(r.Client)
	client := stored.(*weir.Client)
	run := client.Run(r.RunID)
	var state weir.State
	if given := r.InputJSON + r.DataJSON; given != "" {
		if err := weir.Decode(given, &state); err != nil {
			return nil, err
		}
	}
	switch r.Op {
	case "register":
		hash, err := client.Register(ctx, built[r.Built])
		return fields{"definitionHash": hash}, err
	case "dispatch":
		return dispatch(ctx, client, r, state)
	case "signal":
		duplicate, err := run.Signal(ctx, weir.Signal{Name: r.Name, Data: state, ID: r.SignalID})
		return fields{"duplicate": duplicate}, err
	case "result":
		if err := run.Result(ctx, &state); err != nil {
			return nil, err
		}
		text, err := json.Marshal(state)
		return fields{"stateJson": string(text)}, err
	case "cancel":
		_, err := run.Cancel(ctx, r.Reason)
		return fields{}, err
	case "watch":
		for update, err := range run.Watch(ctx, r.AfterSequence) {
			if err != nil {
				return nil, err
			}
			for _, event := range update.Events {
				write(fields{"notice": "event", "runId": r.RunID, "sequence": event.Sequence})
			}
		}
		return fields{}, nil
	case "stream":
		items := []fields{}
		for item, err := range run.Stream(ctx, r.AfterPosition) {
			if err != nil {
				return nil, err
			}
			items = append(items, fields{"position": item.Position, "part": item.Part, "retracted": item.Retracted, "chunkJson": item.ChunkJson})
			write(fields{"notice": "item", "runId": r.RunID})
		}
		return fields{"items": items}, nil
	case "writeArtifact":
		artifact, err := run.Artifacts().Write(ctx, r.Name, r.ContentType, []byte(r.Text))
		return fields{"sizeBytes": artifact.GetSizeBytes(), "sha256": artifact.GetSha256()}, err
	case "readArtifact":
		text, err := run.Artifacts().Read(ctx, r.Name)
		return fields{"text": string(text)}, err
	case "createToken":
		var rights []pb.RunRight
		for _, name := range r.Rights {
			rights = append(rights, pb.RunRight(pb.RunRight_value["RUN_RIGHT_"+strings.ToUpper(name)]))
		}
		made, err := run.CreateToken(ctx, time.Duration(r.LifetimeMs)*time.Millisecond, rights...)
		return fields{"token": made.GetToken(), "expireTimeMs": made.GetExpireTime().AsTime().UnixMilli()}, err
	case "startWorker":
		options := weir.WorkerOptions{Queue: r.Queue, Concurrency: r.Concurrency, Logger: slog.New(slog.NewTextHandler(troubles{}, nil))}
		worker, err := client.StartWorker(options, echo, hold, fail, wrap, block, risk, spoil, persist, undo, script)
		workers.Store(r.Worker, worker)
		return fields{}, err
	case "stopWorker":
		grace, cancel := context.WithTimeout(ctx, time.Duration(r.GraceMs)*time.Millisecond)
		defer cancel()
		worker, _ := workers.Load(r.Worker)
		return fields{}, worker.(*weir.Worker).Stop(grace)
	case "reportCost":
		task, _ := lastTasks.Load(r.RunID)
		task.(*weir.Task).ReportCost(r.Units)
		return fields{}, nil
	case "release":
		latchOf(r.RunID).open()
		return fields{}, nil
	}
	return nil, fmt.Errorf("unknown op %q", r.Op)
}

func dispatch(ctx context.Context, client *weir.Client, r request, input weir.State) (fields, error) {
	var target weir.Target = weir.Ref{Name: r.Workflow}
	if r.Built != "" {
		target = built[r.Built]
	}
	options := &weir.DispatchOptions{IdempotencyKey: r.Key, RejectMismatch: r.RejectMismatch}
	if r.MaxStateBytes != nil {
		options.Budget = &pb.Budget{MaxStateBytes: r.MaxStateBytes}
	}
	if r.MaxArtifactBytes != nil {
		options.Budget = weir.Budget(weir.MaxArtifactBytes(*r.MaxArtifactBytes))
		options.Budget.MaxStateBytes = r.MaxStateBytes
	}
	run, err := client.Dispatch(ctx, target, input, options)
	if err != nil {
		return nil, err
	}
	return fields{"runId": run.ID, "created": run.Created, "mismatch": run.Mismatch}, nil
}

func describe(err error) fields {
	described := fields{"type": "driver", "code": strings.ToLower(code.Code(status.Code(err)).String()), "message": err.Error()}
	var budget *pb.BudgetExceeded
	if refused, ok := errors.AsType[*weir.BudgetError](err); ok {
		described["type"], budget = "budget", refused.Budget
	} else if failed, ok := errors.AsType[*weir.RunFailedError](err); ok {
		described["type"], budget = "run_failed", failed.Run.Failure.Budget
		described["reason"] = reasonOf(failed.Run.Failure)
	} else if cancelled, ok := errors.AsType[*weir.RunCancelledError](err); ok {
		described["type"], described["reason"] = "run_cancelled", cancelled.Run.CancelReason
	} else if _, ok := errors.AsType[*weir.Error](err); ok {
		described["type"] = "call"
	}
	if budget != nil {
		described["budget"] = describeBudget(budget)
	}
	return described
}

func describeBudget(budget *pb.BudgetExceeded) fields {
	return fields{"limitName": budget.LimitName, "limit": budget.Limit, "needed": budget.Needed}
}
