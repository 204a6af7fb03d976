# ray up infra/aws.yaml. Only SSH is open; `ray dashboard infra/aws.yaml` tunnels to the head.
cluster_name: infusion
max_workers: 4
idle_timeout_minutes: 2

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: my-registry/infusion-pipeline:0.1.0
  container_name: infusion
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: m6i.2xlarge
      # An Ubuntu image with Docker, the NVIDIA container toolkit and driver 580 or newer.
      ImageId: &image ami-00000000000000000
      # Gives access to the bucket. The head's also needs to start instances and pass the workers' role.
      IamInstanceProfile: {Name: infusion-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  a100:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 96, GPU: 8, "accelerator_type:A100": 1}
    labels:
      ray.io/accelerator-type: A100
    node_config:
      InstanceType: p4d.24xlarge
      ImageId: *image
      IamInstanceProfile: {Name: infusion-worker}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# The image holds everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
