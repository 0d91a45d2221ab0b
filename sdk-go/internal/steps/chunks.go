package steps

import (
	"context"
	"sync"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

const (
	maxChunkBytes = 256 << 10
	// As much as a whole stream may take.
	maxUnsentBytes = 64 << 20
	bytesPerWrite  = 1 << 20
	chunkOverhead  = 16
	// Each write is a commit, so the chunks of this long share one.
	writeInterval = 40 * time.Millisecond
	// A write waits for those of other attempts as the end of a step that took this long would.
	writeCountsAs = 500 * time.Millisecond
)

type chunk struct{ key, json string }

// chunks sends an attempt's chunks in order, one write at a time. Its mutex is taken after the attempt's.
type chunks struct {
	// send returns the service's refusal, if there was one.
	send func(*pb.StreamWrite) string

	mu          sync.Mutex
	unsent      []chunk
	unsentBytes int
	// Those up to `awaited` hold up a step or the result, and so do not wait for company.
	added, answered, awaited int64
	sending                  bool
	sentAt                   time.Time
	hurry                    chan struct{}
	progressed               sync.Cond
	// lost takes the place of the attempt's result, as the stream would otherwise lack chunks and nobody know it.
	lost *pb.TaskResult
}

func (c *chunks) add(key, json string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(json) > maxChunkBytes {
		return misuse("a chunk takes %d bytes, and may take %d at most", len(json), maxChunkBytes)
	}
	if c.unsentBytes > maxUnsentBytes {
		return misuse("a stream may take %d bytes at most", maxUnsentBytes)
	}
	if c.added++; c.hurry == nil {
		c.hurry, c.progressed.L = make(chan struct{}, 1), &c.mu
	}
	c.unsent, c.unsentBytes = append(c.unsent, chunk{key, json}), c.unsentBytes+len(json)+chunkOverhead
	if !c.sending {
		c.sending = true
		go c.sendAll()
	}
	return nil
}

// flush waits until all that has been added so far is answered. It returns a failure if any chunk was refused.
func (c *chunks) flush() *pb.TaskResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.awaited = c.added
	for until := c.added; c.answered < until; c.progressed.Wait() {
		transport.Signal(c.hurry)
	}
	return c.lost
}

// sendAll is the goroutine that writes, for as long as there are chunks.
func (c *chunks) sendAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.unsent) > 0 {
		if pause := writeInterval - time.Since(c.sentAt); pause > 0 && c.awaited <= c.answered {
			c.mu.Unlock()
			select {
			case <-c.hurry:
			case <-time.After(pause):
			}
			c.mu.Lock()
			continue
		}
		write, count := c.nextWrite()
		c.sentAt = time.Now()
		c.mu.Unlock()
		refusal := c.send(write)
		c.mu.Lock()
		if c.answered += int64(count); refusal != "" && c.lost == nil {
			failure := &pb.TaskError{Message: "a write to the stream was refused: " + refusal, Permanent: true}
			c.lost = &pb.TaskResult{Outcome: &pb.TaskResult_Error{Error: failure}, Interrupted: true}
		}
		c.progressed.Broadcast()
	}
	c.sending = false
}

func (c *chunks) nextWrite() (write *pb.StreamWrite, count int) {
	write = &pb.StreamWrite{Offset: c.answered}
	var group *pb.ChunkGroup
	for bytes := 0; count < len(c.unsent) && bytes < bytesPerWrite; count++ {
		next := c.unsent[count]
		if group == nil || group.Key != next.key {
			group = &pb.ChunkGroup{Key: next.key}
			write.Groups, bytes = append(write.Groups, group), bytes+len(next.key)
		}
		group.ChunksJson = append(group.ChunksJson, next.json)
		size := len(next.json) + chunkOverhead
		bytes, c.unsentBytes = bytes+size, c.unsentBytes-size
	}
	clear(c.unsent[:count])
	c.unsent = c.unsent[count:]
	return write, count
}

func (a *Attempt) sendChunks(write *pb.StreamWrite) (refusal string) {
	// The last chunks go after the handler's context has ended.
	reply := a.host.Call(context.Background(), &pb.StepCall{Action: &pb.StepCall_Write{Write: write}}, writeCountsAs)
	_ = a.heard(a.ctx, "", reply)
	return reply.GetRefusal()
}
