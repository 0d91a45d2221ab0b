# yaml-language-server: $schema=../../schema/workflow.schema.json
# Waits for a signal from CI, and then for a person. It needs no worker.
name: release
version: 1.10
timeout: 7d
budget:
  max_transitions: 10
steps:
  - name: tests
    wait_for_signal: { name: tests_passed, result_key: tests }
    timeout: 1h30m
  - name: sign_off
    gate:
      kind: decision
      prompt: Ship this build?
  - name: settle
    delay: { duration: 100ms }
