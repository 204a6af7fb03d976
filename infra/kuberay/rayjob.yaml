# One run on a cluster of its own, which is deleted afterwards. It has no deadline, so it waits out a GPU shortage.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: infusion
spec:
  entrypoint: python -m jobs.edit s3://my-bucket/manifest.parquet s3://my-bucket/edits --config jobs/configs/edit.yaml
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  # A retry does only what is missing.
  backoffLimit: 1
  rayClusterSpec:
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
