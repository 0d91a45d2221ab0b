package weir

import (
	"bytes"
	"context"
	"io"
	"iter"

	pb "weir/sdk-go/gen/weir/v1"
)

// Artifacts are the named values of a run that are too large for its state.
type Artifacts struct {
	client *Client
	ref    func(name string) *pb.ArtifactRef
	// exitIfSuspended is called around whatever can fail, so that a handler never gets its suspension as an error.
	exitIfSuspended func()
}

// Artifacts makes no call.
func (r *Run) Artifacts() Artifacts {
	return Artifacts{r.client, func(name string) *pb.ArtifactRef { return about(r, &pb.ArtifactRef{Name: name}) }, func() {}}
}

// Artifacts are those of the task's run, and for reading those of its ancestors too. Only a worker's task has any.
func (t *Task) Artifacts() Artifacts {
	if t.host == nil {
		return Artifacts{}
	}
	run := &pb.ArtifactRef_Token{Token: t.host.token}
	return Artifacts{t.host.client, func(name string) *pb.ArtifactRef { return &pb.ArtifactRef{Run: run, Name: name} }, t.attempt.ExitIfSuspended}
}

func (a Artifacts) check(name string) error {
	if a.client == nil {
		return invalid("these artifacts belong to no run")
	}
	if a.exitIfSuspended(); !isName(name) {
		return invalid("an artifact's name must be 1 to %d bytes of UTF-8", maxNameBytes)
	}
	return nil
}

// Write stores these bytes in place of any artifact of the name. Unlike Create, it is retried like any other call.
// An empty content type means "application/octet-stream".
func (a Artifacts) Write(ctx context.Context, name, contentType string, data []byte) (*pb.Artifact, error) {
	if err := a.check(name); err != nil {
		return nil, err
	}
	defer a.exitIfSuspended()
	return retrying(ctx, a.client, func() (*pb.Artifact, error) {
		w, err := a.create(ctx, name, contentType)
		if err != nil {
			return nil, err
		}
		// Close returns the error of a write again.
		_, _ = w.Write(data)
		err = w.Close()
		return w.Artifact(), err
	})
}

// Read returns the run's artifact of this name, or else that of its nearest ancestor that has one.
func (a Artifacts) Read(ctx context.Context, name string) ([]byte, error) {
	if err := a.check(name); err != nil {
		return nil, err
	}
	defer a.exitIfSuspended()
	// Pieces of two reads might be of two versions, so an attempt that breaks off starts afresh.
	return retrying(ctx, a.client, func() ([]byte, error) {
		var data bytes.Buffer
		err := receive(ctx, a.client, a.client.workflows.ReadArtifact, &pb.ReadArtifactRequest{Artifact: a.ref(name)}, nil, func(piece *pb.ReadArtifactResponse) bool {
			data.Write(piece.Data)
			return true
		})
		if err != io.EOF {
			return nil, err
		}
		return data.Bytes(), nil
	})
}

// ArtifactReader is an io.ReadCloser. A read that breaks off ends with an error, and never with io.EOF.
type ArtifactReader struct {
	// Artifact describes what is being read.
	Artifact        *pb.Artifact
	next            func() (*pb.ReadArtifactResponse, error, bool)
	stop            func()
	exitIfSuspended func()
	unread          []byte
	err             error
}

// Open is Read as a stream, which is retried only until it has begun. Close the reader.
func (a Artifacts) Open(ctx context.Context, name string) (*ArtifactReader, error) {
	if err := a.check(name); err != nil {
		return nil, err
	}
	r := &ArtifactReader{exitIfSuspended: a.exitIfSuspended}
	r.next, r.stop = iter.Pull2(Stream(ctx, a.client, a.client.workflows.ReadArtifact, &pb.ReadArtifactRequest{Artifact: a.ref(name)}))
	if r.fetch(); r.err != nil {
		return nil, r.err
	}
	return r, nil
}

func (r *ArtifactReader) fetch() {
	piece, err, more := r.next()
	if r.unread, r.err = piece.GetData(), err; !more {
		r.err = io.EOF
	}
	if r.Artifact == nil {
		r.Artifact = piece.GetArtifact()
	}
	if r.err != nil {
		r.stop()
		r.exitIfSuspended()
	}
}

func (r *ArtifactReader) Read(into []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fetch()
	}
	count := copy(into, r.unread)
	r.unread = r.unread[count:]
	return count, nil
}

// Close ends the call, if it has not been read to its end.
func (r *ArtifactReader) Close() error {
	r.stop()
	r.unread, r.err = nil, invalid("the artifact's reader is closed")
	return nil
}
