# The acceptance tests apply this one, so its image and zones are the emulator's.
cluster_name: Vision.Training
max_workers: 12
upscaling_speed: 2.0
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2b, us-west-2a
  cache_stopped_nodes: False

auth:
  ssh_user: ubuntu

head_node_type: ray.head.default
available_node_types:
  ray.head.default:
    resources: {CPU: 0}
    node_config: &node
      InstanceType: m6i.large
      ImageId: ami-0a000000000000002
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
      TagSpecifications:
        - ResourceType: instance
          Tags:
            - {Key: team, Value: vision}
  cpu_spot:
    min_workers: 1
    max_workers: 10
    resources: {decoder: 2}
    node_config:
      <<: *node
      InstanceMarketOptions:
        MarketType: spot
        SpotOptions: {MaxPrice: "0.08"}
  gpu.a10g:
    max_workers: 4
    idle_timeout_s: 90
    resources: {}
    labels: {pool: training}
    node_config:
      <<: *node
      InstanceType: g5.xlarge
      Placement:
        AvailabilityZone: us-west-2a
        GroupName: training

file_mounts:
  /opt/vision/: ./src

setup_commands:
  - pip install "ray[default]==2.54.0" pillow
  - echo "${HOSTNAME} $${PID} 100%{done}" > /tmp/ready
worker_setup_commands:
  - |
    for disk in /dev/nvme?n1; do
      echo "found ${disk}"
    done
  - mkdir -p /scratch

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_DEDUP_LOGS=0 ray start --head --port=6379 --object-manager-port=8076
    --dashboard-host 0.0.0.0 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    export RAY_DEDUP_LOGS=0 OMP_NUM_THREADS=1 && ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
    --object-store-memory=2000000000 --resources='{"ssd": 1}' --labels=tier=batch
