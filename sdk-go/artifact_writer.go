package weir

import (
	"bytes"
	"context"
	"io"
	"slices"

	"google.golang.org/grpc"

	pb "weir/sdk-go/gen/weir/v1"
)

const artifactPieceBytes = 256 << 10

// ArtifactWriter is an io.WriteCloser. Nothing is stored until Close has returned nil.
type ArtifactWriter struct {
	of     Artifacts
	caller context.Context
	cancel context.CancelFunc
	stream grpc.ClientStreamingClient[pb.WriteArtifactRequest, pb.WriteArtifactResponse]
	// unsent gathers small writes into one piece.
	unsent   []byte
	artifact *pb.Artifact
	err      error
}

// Create is Write as a stream, which is sent once and not retried. Defer Abort, and call Close to store the artifact.
func (a Artifacts) Create(ctx context.Context, name, contentType string) (*ArtifactWriter, error) {
	if err := a.check(name); err != nil {
		return nil, err
	}
	return a.create(ctx, name, contentType)
}

func (a Artifacts) create(ctx context.Context, name, contentType string) (*ArtifactWriter, error) {
	first := &pb.WriteArtifactRequest{Artifact: a.ref(name), ContentType: contentType}
	if _, err := encode(first); err != nil {
		return nil, err
	}
	w := &ArtifactWriter{of: a, caller: ctx}
	ctx, w.cancel = context.WithCancel(ctx)
	var err error
	if w.stream, err = a.client.workflows.WriteArtifact(ctx); err != nil {
		w.fail(err)
	} else {
		w.send(first)
	}
	if w.err != nil {
		return nil, w.err
	}
	return w, nil
}

func (w *ArtifactWriter) Write(data []byte) (written int, err error) {
	if w.artifact != nil {
		return 0, invalid("the artifact's writer is closed")
	}
	for piece := range slices.Chunk(data, artifactPieceBytes) {
		if w.err != nil {
			break
		}
		if w.unsent, written = append(w.unsent, piece...), written+len(piece); len(w.unsent) >= artifactPieceBytes {
			// gRPC may look at a message after it has been sent.
			w.send(&pb.WriteArtifactRequest{Data: bytes.Clone(w.unsent)})
			w.unsent = w.unsent[:0]
		}
	}
	return written, w.err
}

// Close stores the artifact whole, in place of any of its name, or returns why it could not.
func (w *ArtifactWriter) Close() error {
	if w.err != nil || w.artifact != nil {
		return w.err
	}
	// A deferred Close must not store the half that a suspended handler has written.
	w.of.exitIfSuspended()
	if w.send(&pb.WriteArtifactRequest{Data: w.unsent, Last: true}); w.err == nil {
		if response, err := w.stream.CloseAndRecv(); err != nil {
			w.fail(err)
		} else {
			w.artifact = response.Artifact
		}
	}
	w.cancel()
	return w.err
}

// Abort drops what has been written. After Close it does nothing.
func (w *ArtifactWriter) Abort() {
	if w.cancel(); w.err == nil && w.artifact == nil {
		w.err = invalid("the artifact's writer was aborted")
	}
}

// Artifact describes what Close has stored, and is nil until then.
func (w *ArtifactWriter) Artifact() *pb.Artifact { return w.artifact }

func (w *ArtifactWriter) send(request *pb.WriteArtifactRequest) {
	err := w.stream.Send(request)
	// The service has ended the call, and only its answer says why.
	if err == io.EOF {
		_, err = w.stream.CloseAndRecv()
	}
	if err != nil {
		w.fail(err)
	}
}

func (w *ArtifactWriter) fail(err error) {
	if w.err = w.caller.Err(); w.err == nil {
		w.err = w.of.client.typed(err)
	}
	w.cancel()
	w.of.exitIfSuspended()
}
