package weir

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
)

// replica answers every GetRun with its own address as the run's id.
type replica struct {
	pb.UnimplementedWorkflowServiceServer
	*grpc.Server
	address string
}

func (r *replica) GetRun(context.Context, *pb.GetRunRequest) (*pb.GetRunResponse, error) {
	return &pb.GetRunResponse{Run: &pb.Run{Id: r.address}}, nil
}

func startReplica(t *testing.T, address string, options ...grpc.ServerOption) *replica {
	listener, err := net.Listen("tcp", address)
	if err != nil && runtime.GOOS != "linux" {
		t.Skipf("this system has no second loopback address: %v", err)
	}
	r := &replica{Server: grpc.NewServer(options...), address: must(listener, err).Addr().String()}
	pb.RegisterWorkflowServiceServer(r.Server, r)
	go r.Serve(listener)
	t.Cleanup(r.Stop)
	return r
}

func connect(t *testing.T, options Options) *Client {
	client := must(NewClient(options))
	t.Cleanup(func() { client.Close() })
	return client
}

// reaches calls until this replica answers. It gives up well before gRPC's own resolver would look again.
func reaches(t *testing.T, client *Client, r *replica) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
	defer cancel()
	for ; ; time.Sleep(time.Millisecond) {
		run, err := client.Run("id").Status(ctx)
		if equal(t, err, nil); run.Id == r.address {
			return
		}
	}
}

// nameServer gives the target of a name with this port, and a way to set the last bytes of its loopback addresses.
func nameServer(t *testing.T, port string) (string, func(...byte)) {
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { socket.Close() })
	var hosts atomic.Value
	hosts.Store([]byte{1})
	go func() {
		for packet := make([]byte, 1500); ; {
			var message dnsmessage.Message
			size, from, err := socket.ReadFrom(packet)
			if err != nil || message.Unpack(packet[:size]) != nil {
				return
			}
			message.Response, message.Authoritative = true, true
			for _, host := range hosts.Load().([]byte) {
				if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
					header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
					message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, host}}})
				}
			}
			socket.WriteTo(must(message.Pack()), from)
		}
	}()
	return fmt.Sprintf("dns://%s/weir.test.:%s", socket.LocalAddr(), port), func(last ...byte) { hosts.Store(last) }
}

func portOf(r *replica) string {
	_, port, _ := net.SplitHostPort(r.address)
	return port
}

func TestCallsTakeTurnsAmongAListOfAddresses(t *testing.T) {
	first, second := startReplica(t, "127.0.0.1:0"), startReplica(t, "127.0.0.1:0")
	client := connect(t, Options{Address: first.address + ", " + second.address})
	reaches(t, client, first)
	reaches(t, client, second)

	// The stubs do not retry, so they show that an address which has failed is passed over.
	first.Stop()
	failures := 0
	for range 10 {
		if _, err := pb.NewWorkflowServiceClient(client.Conn()).GetRun(t.Context(), &pb.GetRunRequest{}); err != nil {
			failures++
		}
	}
	equal(t, failures <= 1, true)

	for _, address := range []string{first.address + ",", first.address + ",grpc://127.0.0.1:1"} {
		_, err := NewClient(Options{Address: address})
		equal(t, status.Code(err), codes.InvalidArgument)
	}
}

func TestCallsFollowANameThatHasMoved(t *testing.T) {
	t.Parallel()
	first := startReplica(t, "127.0.0.1:0")
	second := startReplica(t, "127.0.0.2:"+portOf(first))
	target, point := nameServer(t, portOf(first))
	client := connect(t, Options{Address: target})
	reaches(t, client, first)
	point(2)
	first.Stop()
	reaches(t, client, second)
}

func TestAReplicaThatIsAddedBehindANameGetsCalls(t *testing.T) {
	t.Parallel()
	first := startReplica(t, "127.0.0.1:0", grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 50 * time.Millisecond}))
	second := startReplica(t, "127.0.0.2:"+portOf(first))
	target, point := nameServer(t, portOf(first))
	// Without retries, a call that a GOAWAY had harmed would fail the test.
	client := connect(t, Options{Address: target, RetryFor: -1})
	reaches(t, client, first)
	point(1, 2)
	reaches(t, client, second)
}

func TestTLSToAnIPAddressTrustsTheSystemsAuthorities(t *testing.T) {
	// A process reads the system's authorities once, so the client needs one of its own.
	if address := os.Getenv("WEIR_TEST_TLS_ADDRESS"); address != "" {
		reaches(t, connect(t, Options{Address: address, TLS: &tls.Config{}, RetryFor: -1}), &replica{address: address})
		return
	}
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE names the system's authorities only on Linux")
	}
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	r := startReplica(t, "127.0.0.1:0", grpc.Creds(credentials.NewServerTLSFromCert(&donor.TLS.Certificates[0])))
	file := filepath.Join(t.TempDir(), "authorities.pem")
	equal(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600), nil)
	child := exec.Command(os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "WEIR_TEST_TLS_ADDRESS="+r.address, "SSL_CERT_FILE="+file)
	printed, _ := child.CombinedOutput()
	contains(t, string(printed), "PASS")

	_, err := connect(t, Options{Address: r.address, TLS: &tls.Config{RootCAs: x509.NewCertPool()}, RetryFor: -1}).Run("id").Status(t.Context())
	contains(t, fmt.Sprint(err), "unknown authority")
}

func TestTheHTTPPortIsNamedAsTheMistake(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	_, err := connect(t, Options{Address: web.Listener.Addr().String(), RetryFor: -1}).Run("id").Status(t.Context())
	contains(t, fmt.Sprint(err), "HTTP port")
}

func TestAFinishedWatchIsNotReset(t *testing.T) {
	for _, leaveAtOnce := range []bool{false, true} {
		client, service := script(t)
		done := make(chan struct{})
		go func() {
			defer close(done)
			for update, err := range client.Run("id").Watch(t.Context(), 0) {
				if Ended(must(update, err).Run) && leaveAtOnce {
					break
				}
			}
		}()
		watch := service.expect("WatchRun", &pb.WatchRunRequest{})
		equal(t, watch.SendMsg(&pb.WatchRunResponse{Run: &pb.Run{Status: pb.RunStatus_RUN_STATUS_COMPLETED}}), nil)
		select {
		case <-watch.Context().Done():
			t.Fatal("the client reset the stream before the service could close it")
		case <-time.After(100 * time.Millisecond):
		}
		watch.fail(nil)
		<-done
	}
}
