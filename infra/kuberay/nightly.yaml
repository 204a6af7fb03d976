# A nightly run. Between nights only the head is left. RayCronJob is not used, because its runs can overlap.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: infusion-nightly
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
  authOptions:
    mode: token
  headGroupSpec:
    # The dashboard runs code for whoever reaches it, so it stays inside the cluster.
    serviceType: ClusterIP
    template:
      spec:
        # The head holds the driver, so it must not be a spot node.
        nodeSelector:
          karpenter.sh/capacity-type: on-demand
        restartPolicy: Never
        serviceAccountName: infusion
        securityContext: {runAsNonRoot: true, runAsUser: 1000}
        containers:
          - name: head
            image: my-registry/infusion-pipeline:0.1.0
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: a100
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      # With no worker running, this is how the autoscaler knows what one would bring.
      resources: {CPU: "88", GPU: "8", "accelerator_type:A100": "1"}
      labels:
        ray.io/accelerator-type: A100
      template:
        spec:
          nodeSelector:
            karpenter.sh/capacity-type: spot
            node.kubernetes.io/instance-type: p4d.24xlarge
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          restartPolicy: Never
          serviceAccountName: infusion
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            # One pod takes the whole node, so its eight editors share one download of the weights.
            - name: worker
              image: my-registry/infusion-pipeline:0.1.0
              resources:
                limits: {cpu: "88", memory: 512Gi, nvidia.com/gpu: "8"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: infusion-nightly
spec:
  schedule: "0 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          nodeSelector:
            karpenter.sh/capacity-type: on-demand
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: submit
              image: my-registry/infusion-pipeline:0.1.0
              command: [sh, -c]
              args:
                - >-
                  ray job submit --address http://infusion-nightly-head-svc:8265 --
                  python -m jobs.edit s3://my-bucket/manifest.parquet s3://my-bucket/edits --config jobs/configs/edit.yaml
              env:
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: infusion-nightly, key: auth_token}
