package weir

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
)

func named(name string) Handler {
	handler := passing[State]()
	handler.Name = name
	return handler
}

func TestAWorkerServesItsWorkflowsHandlersOnItsQueue(t *testing.T) {
	client, service := script(t)
	render := named("render")
	render.CostUnits = 5
	media := Define(&pb.Workflow{}, HandlerUse{render, "gpu"}, HandlerUse{render, "gpu"})
	mixed := Define(&pb.Workflow{}, HandlerUse{render, "gpu"}, HandlerUse{named("plan"), ""})
	for _, options := range []WorkerOptions{{Workflows: []*Workflow{media}}, {Workflows: []*Workflow{media, mixed}, Queue: "gpu"}} {
		must(client.StartWorker(options, named("extra")))
		var request pb.WorkRequest
		service.expect("Work", &request)
		hello := request.Hello
		equal(t, hello.Queue, "gpu")
		equal(t, len(hello.Handlers), 2)
		equal(t, hello.Handlers[0].Name+hello.Handlers[1].Name, "extrarender")
		equal(t, hello.Handlers[1].CostUnits, 5)
	}

	dear := named("dear")
	dear.CostUnits = 1 << 60
	for expected, start := range map[string]func() (*Worker, error){
		"the queues default, gpu": func() (*Worker, error) { return client.StartWorker(WorkerOptions{Workflows: []*Workflow{mixed}}) },
		`0 for the queue "cpu"`: func() (*Worker, error) {
			return client.StartWorker(WorkerOptions{Workflows: []*Workflow{mixed}, Queue: "cpu"})
		},
		"two different handlers": func() (*Worker, error) { return client.StartWorker(WorkerOptions{}, render, named("render")) },
		"must come from Handle":  func() (*Worker, error) { return client.StartWorker(WorkerOptions{}, Remote("a")) },
		"must cost between":      func() (*Worker, error) { return client.StartWorker(WorkerOptions{}, dear) },
		"at most 256 bytes": func() (*Worker, error) {
			return client.StartWorker(WorkerOptions{ID: strings.Repeat("x", 257)}, render)
		},
	} {
		_, err := start()
		equal(t, status.Code(err), codes.InvalidArgument)
		contains(t, err.Error(), expected)
	}
}

func TestAShutdownDrainsTheWorkersBeforeItCloses(t *testing.T) {
	client, service := script(t)
	must(client.StartWorker(WorkerOptions{}, named("a")))
	var request pb.WorkRequest
	stream := service.expect("Work", &request)
	equal(t, stream.SendMsg(&pb.WorkResponse{}), nil)
	equal(t, stream.RecvMsg(&request), nil)
	equal(t, request.GetSlots(), 8)
	ended := background(func() error { return client.Shutdown(t.Context()) })
	for stream.RecvMsg(&request) == nil {
		equal(t, stream.SendMsg(&pb.WorkResponse{AckedIds: []int64{request.Id, request.Id - 1}}), nil)
	}
	equal(t, stream.Context().Err(), nil)
	stream.fail(nil)
	equal(t, <-ended, nil)
	_, err := client.StartWorker(WorkerOptions{}, named("a"))
	contains(t, err.Error(), "the client is closed")
}
