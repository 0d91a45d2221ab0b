export * from "./gen/weir/v1/admin_service_pb.js";
export * from "./gen/weir/v1/event_pb.js";
export * from "./gen/weir/v1/monitor_service_pb.js";
export * from "./gen/weir/v1/run_pb.js";
export * from "./gen/weir/v1/worker_service_pb.js";
export * from "./gen/weir/v1/workflow_pb.js";
export * from "./gen/weir/v1/workflow_service_pb.js";
