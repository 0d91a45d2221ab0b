# yaml-language-server: $schema=../../schema/workflow.schema.json
# Starts a run for each region, and goes on once two of them have completed.
name: survey
version: 2
budget:
  max_started_workflows: 10
  max_tree_cost_units: 100
steps:
  - name: fan_out
    start_workflows:
      items_key: regions
      payload_key: region
      group_key: probes
      definition:
        name: probe
        steps:
          - name: measure
            task:
              handler: measure_latency
              cost_units: 5
              timeout: 5m
              retry: { max_attempts: 4, initial_backoff: 500ms }
  - name: gather
    wait_for_workflows:
      group_key: probes
      mode: quorum
      quorum: 2
      result_key: latencies
      cancel_remaining: true
