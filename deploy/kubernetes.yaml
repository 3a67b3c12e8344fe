# A nightly sweep from S3 to S3, on a cluster that the Dask operator keeps. It needs the operator,
# the image of ./Dockerfile as `tqdist`, and a secret `tqdist-s3` with the AWS_* variables.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata: {name: tqdist}
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: tqdist
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: tqdist, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 8  # For how many one scheduler can feed, see docs/scale.md.
    spec:
      containers:
        - name: worker
          image: tqdist
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1"]
          envFrom: [{secretRef: {name: tqdist-s3}}]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
---
# Dask runs any code that it is sent, so only its own pods and the sweep may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tqdist}
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: tqdist}
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: tqdist}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tqdist-sweep}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tqdist}
data:
  service.yaml: |
    scans: s3://archive/scans
    stores: s3://archive/results
    recipe: focus
    keep: overview
    cluster: tcp://tqdist-scheduler:8786
    workers: 8
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: tqdist-sweep}
spec:
  schedule: "0 22 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0  # A second try would find the failures known, and hide them.
      template:
        metadata:
          labels: {app.kubernetes.io/name: tqdist-sweep}
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true}
          containers:
            - name: sweep
              image: tqdist
              args: [tqdist, sweep, /etc/tqdist/service.yaml]
              envFrom: [{secretRef: {name: tqdist-s3}}]
              volumeMounts: [{name: service, mountPath: /etc/tqdist}]
          volumes: [{name: service, configMap: {name: tqdist}}]
