# The sweep on a Prefect server and work pool that you already run, in place of `tqdist serve`.
# With tqdist installed here and on the worker, from this folder:
#   TQDIST_SERVICE=/etc/tqdist/service.yaml prefect deploy --all
#   prefect worker start --pool tqdist --type process
# S3 keys belong in the worker's environment: whatever is written here is stored by the server.
name: tqdist

pull:
  - prefect.deployments.steps.set_working_directory: {directory: /}

deployments:
  - name: nightly
    entrypoint: tqdist.flows.sweeps.sweep_archive
    parameters: {service: "{{ $TQDIST_SERVICE }}"}
    schedules: [{cron: "0 22 * * *", timezone: UTC}]  # The service file's is not read.
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    tags: [tqdist]  # A run with this tag is marked Crashed when its heartbeat stops.
    work_pool:
      name: tqdist
      job_variables:
        env:
          PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          DO_NOT_TRACK: "1"
          OMP_NUM_THREADS: "1"
          OPENBLAS_NUM_THREADS: "1"
