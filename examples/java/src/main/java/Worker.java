import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.protobuf.Duration;
import dev.weir.v1.*;
import io.grpc.*;
import java.util.Set;
import java.util.concurrent.*;

/** Serves the handler "greet", one task at a time. */
public final class Worker {
  private static final Set<Status.Code> PASSING =
      Set.of(Status.Code.UNAVAILABLE, Status.Code.RESOURCE_EXHAUSTED, Status.Code.DEADLINE_EXCEEDED);

  private static final ManagedChannel CHANNEL =
      Grpc.newChannelBuilder(
              System.getenv().getOrDefault("WEIR_ADDRESS", "127.0.0.1:7400"),
              InsecureChannelCredentials.create())
          .maxInboundMessageSize(16 << 20)
          .build();

  public static void main(String[] args) throws Exception {
    var poll =
        PollTasksRequest.newBuilder()
            .setWorkerId("java")
            .addHandlers(Handler.newBuilder().setName("greet"))
            .setWait(Duration.newBuilder().setSeconds(20))
            .build();
    while (true) {
      for (var task : retrying(() -> stub().pollTasks(poll)).getTasksList()) {
        var work = new FutureTask<>(() -> greet(task.getStateJson()));
        var thread = new Thread(work);
        thread.start();
        attend(task, work, thread);
      }
    }
  }

  private static String greet(String stateJson) {
    var name = JsonParser.parseString(stateJson).getAsJsonObject().get("name");
    if (name == null) throw new IllegalArgumentException("the state has no name");
    var output = new JsonObject();
    output.addProperty("text", "Hello, " + name.getAsString());
    return output.toString();
  }

  /** Heartbeats until the work ends, and reports how it did, even if it was no longer wanted. */
  private static void attend(LeasedTask task, Future<String> work, Thread thread) throws Exception {
    long leaseMs = task.getLease().getSeconds() * 1000 + task.getLease().getNanos() / 1_000_000;
    var heartbeat = HeartbeatRequest.newBuilder().addTokens(task.getToken()).build();
    var result = TaskResult.newBuilder().setToken(task.getToken());
    boolean stale = false;
    while (!result.hasOutputJson() && !result.hasError()) {
      try {
        result.setOutputJson(work.get(leaseMs / 3, TimeUnit.MILLISECONDS));
      } catch (ExecutionException failure) {
        result.setError(TaskError.newBuilder().setMessage(failure.getCause().toString()));
        result.setInterrupted(stale);
      } catch (TimeoutException stillWorking) {
        if (retrying(() -> stub().heartbeat(heartbeat)).getStaleTokensCount() > 0 && !stale) {
          stale = true;
          thread.interrupt();
        }
      }
    }
    retrying(() -> stub().reportTasks(ReportTasksRequest.newBuilder().addResults(result).build()));
  }

  private static WorkerServiceGrpc.WorkerServiceBlockingStub stub() {
    return WorkerServiceGrpc.newBlockingStub(CHANNEL).withDeadlineAfter(30, TimeUnit.SECONDS);
  }

  private static <T> T retrying(Callable<T> call) throws Exception {
    while (true) {
      try {
        return call.call();
      } catch (StatusRuntimeException error) {
        if (!PASSING.contains(error.getStatus().getCode())) throw error;
        System.err.println("Trying again: " + error.getMessage());
        Thread.sleep(1000);
      }
    }
  }
}
