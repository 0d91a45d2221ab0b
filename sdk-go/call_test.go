package weir

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
)

var (
	expired   = status.Error(codes.Unauthenticated, "the token has expired")
	down      = status.Error(codes.Unavailable, "down")
	completed = &pb.Run{Status: pb.RunStatus_RUN_STATUS_COMPLETED, StateJson: "{}"}
)

func (r *received) header(name string) string {
	return strings.Join(metadata.ValueFromIncomingContext(r.Context(), name), "|")
}

func background(work func() error) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	return ended
}

type rotating struct{ atomic.Int32 }

func (r *rotating) next(context.Context) (string, error) { return fmt.Sprintln(r.Add(1)), nil }

func (r *rotating) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": fmt.Sprint("Bearer ", r.Add(1))}, nil
}

func (*rotating) RequireTransportSecurity() bool { return false }

func TestWaitsAndWatchesOutliveAnyNumberOfTokens(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]Options{
		"a function":  {TokenFunc: new(rotating).next},
		"credentials": {DialOptions: []grpc.DialOption{grpc.WithPerRPCCredentials(new(rotating))}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, service := scriptWith(t, options)
			ended := background(func() error { return client.Run("id").Result(t.Context(), nil) })
			service.expect("GetRun", &pb.GetRunRequest{}).fail(expired)
			held := service.expect("GetRun", &pb.GetRunRequest{})
			time.Sleep(minTokenLife + 100*time.Millisecond)
			held.fail(expired)
			last := service.expect("GetRun", &pb.GetRunRequest{})
			equal(t, last.header("authorization"), "Bearer 3")
			last.answer(&pb.GetRunResponse{Run: completed})
			equal(t, <-ended, nil)

			ended = background(func() (last error) {
				for _, last = range client.Run("id").Watch(t.Context(), 0) {
				}
				return last
			})
			var request pb.WatchRunRequest
			watch := service.expect("WatchRun", &request)
			equal(t, watch.SendMsg(&pb.WatchRunResponse{Events: []*pb.RunEvent{{Sequence: 4}}}), nil)
			watch.fail(expired)
			service.expect("WatchRun", &request).answer(&pb.WatchRunResponse{Run: completed})
			equal(t, request.AfterSequence, 4)
			equal(t, <-ended, nil)
		})
	}
}

func TestATokenThatStaysWrongFailsTheCall(t *testing.T) {
	t.Parallel()
	client, service := scriptWith(t, Options{Token: "fixed"})
	ended := background(func() error { return client.Run("id").Result(t.Context(), nil) })
	service.expect("GetRun", &pb.GetRunRequest{}).fail(expired)
	equal(t, status.Code(<-ended), codes.Unauthenticated)

	client, _ = scriptWith(t, Options{TokenFunc: func(context.Context) (string, error) { return "", errors.New("no vault") }})
	contains(t, client.Run("id").Result(t.Context(), nil).Error(), "Unauthenticated", "no vault")
}

func TestADispatchCarriesItsHeaders(t *testing.T) {
	own, given := "00-"+strings.Repeat("1", 32)+"-"+strings.Repeat("2", 16)+"-01", "00-"+strings.Repeat("3", 32)+"-"+strings.Repeat("4", 16)+"-01"
	client, service := scriptWith(t, Options{
		Namespace: "shop", Metadata: map[string]string{"X-Team": "a", "weir-namespace": "other"},
		Traceparent: func(context.Context) string { return own },
	})
	for expected, options := range map[string]*DispatchOptions{own: nil, given: {Traceparent: given}} {
		go client.Dispatch(t.Context(), Ref{Name: "a"}, nil, options)
		call := service.expect("Dispatch", &pb.DispatchRequest{})
		equal(t, call.header("traceparent")+call.header("x-team")+call.header("weir-namespace"), expected+"ashop")
	}
	_, err := client.Dispatch(t.Context(), Ref{Name: "a"}, nil, &DispatchOptions{Traceparent: "1"})
	equal(t, status.Code(err), codes.InvalidArgument)
	_, err = NewClient(Options{Metadata: map[string]string{"key": "secret\n"}})
	equal(t, status.Code(err) == codes.InvalidArgument && !strings.Contains(err.Error(), "secret"), true)
}

func TestAWatchOfRunsResumesFromItsCursor(t *testing.T) {
	client, service := script(t)
	filter := &pb.WatchRunsRequest{WorkflowName: "a"}
	ended := background(func() error {
		for update, err := range client.WatchRuns(t.Context(), filter) {
			if err != nil || len(update.Runs) > 0 {
				return err
			}
		}
		return errors.New("the watch ended")
	})
	var request pb.WatchRunsRequest
	service.expect("WatchRuns", &request).answer(&pb.WatchRunsResponse{Cursor: "one"})
	service.expect("WatchRuns", &request).answer(&pb.WatchRunsResponse{Runs: []*pb.Run{{}}})
	equal(t, <-ended, nil)
	equal(t, request.WorkflowName+request.Cursor+filter.Cursor, "aone")
}

func TestAnyCallIsRetriedButNotOneThatCannotBeRepeated(t *testing.T) {
	client, service := script(t)
	admin := pb.NewAdminServiceClient(client.Conn())
	ended := background(func() error {
		_, err := Call(t.Context(), client, admin.ListLimits, &pb.ListLimitsRequest{})
		return err
	})
	service.expect("ListLimits", &pb.ListLimitsRequest{}).fail(down)
	service.expect("ListLimits", &pb.ListLimitsRequest{}).answer(&pb.ListLimitsResponse{})
	equal(t, <-ended, nil)

	ended = background(func() error {
		_, err := Call(t.Context(), client, admin.CreateToken, &pb.CreateTokenRequest{})
		return err
	})
	service.expect("CreateToken", &pb.CreateTokenRequest{}).fail(down)
	equal(t, (<-ended).(*Error).Code, codes.Unavailable)

	ended = background(func() (last error) {
		for _, last = range Stream(t.Context(), client, client.workflows.ExportRun, &pb.ExportRunRequest{}) {
		}
		return last
	})
	service.expect("ExportRun", &pb.ExportRunRequest{}).fail(down)
	export := service.expect("ExportRun", &pb.ExportRunRequest{})
	equal(t, export.SendMsg(&pb.ExportRunResponse{}), nil)
	export.fail(down)
	equal(t, (<-ended).(*Error).Code, codes.Unavailable)
}
