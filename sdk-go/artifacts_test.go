package weir

import (
	"io"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
)

func TestAnArtifactThatBreaksOffIsReadAfreshOrFails(t *testing.T) {
	client, service := script(t)
	artifacts, read := client.Run("1").Artifacts(), []byte{}
	serve := func(text string, end error) {
		call := service.expect("ReadArtifact", &pb.ReadArtifactRequest{})
		equal(t, call.SendMsg(&pb.ReadArtifactResponse{Data: []byte(text)}), nil)
		call.fail(end)
	}
	ended := background(func() (err error) { read, err = artifacts.Read(t.Context(), "a"); return err })
	serve("old", status.Error(codes.Unavailable, "down"))
	serve("new", nil)
	equal(t, <-ended, nil)
	equal(t, string(read), "new")

	ended = background(func() error { return errorOf(io.ReadAll(must(artifacts.Open(t.Context(), "a")))) })
	serve("old", status.Error(codes.Unavailable, "down"))
	equal(t, status.Code(<-ended), codes.Unavailable)
}

func TestAnArtifactThatIsAbortedIsNeverCompleted(t *testing.T) {
	client, service := script(t)
	writer := must(client.Run("1").Artifacts().Create(t.Context(), "a", ""))
	var request pb.WriteArtifactRequest
	call := service.expect("WriteArtifact", &request)
	must(writer.Write([]byte("half")))
	writer.Abort()
	contains(t, writer.Close().Error(), "aborted")
	equal(t, status.Code(call.RecvMsg(&request)), codes.Canceled)
}
