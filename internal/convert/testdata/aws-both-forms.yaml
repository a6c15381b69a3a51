cluster_name: mixed
min_workers: 1
max_workers: 8
provider: {type: aws, region: us-east-2}
head_node: {InstanceType: t3.small}
worker_nodes: {}
docker:
  image: rayproject/ray:2.54.0
  worker_image: rayproject/ray:2.9.3-gpu
  container_name: ray
  run_options:
    - --ulimit nofile=65536:65536 --rm
    - -v
    - /data:/data
    - -v $HOME/cache:/cache
  worker_run_options: ["-e NCCL_DEBUG=INFO", --shm-size=8g]
initialization_commands: [nvidia-smi]
setup_commands: [pip install polars]
available_node_types:
  head:
    max_workers: 1
    resources: {CPU: 4}
    node_config:
      InstanceType: m6i.xlarge
      NetworkInterfaces:
        - {DeviceIndex: 0, SubnetId: subnet-01, Groups: [sg-01], AssociatePublicIpAddress: true, PrivateIpAddress: 10.0.0.9}
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: boss}, {Key: "cost:centre", Value: 4711}]
        - ResourceType: volume
          Tags: [{Key: backup, Value: never}]
  4xGPU.efa:
    min_workers: 3
    max_workers: 2
    resources: {"accelerator_type:A100": 1, half: 0.5}
    labels: {ray.io/accelerator-type: H100, ray.io/node-group: mine, for: training}
    docker: {worker_image: "registry.example.com/train:7", worker_run_options: [--privileged]}
    worker_setup_commands: [pip install deepspeed]
    node_config:
      LaunchTemplate: {LaunchTemplateName: efa, Version: $Latest}
      NetworkInterfaces:
        - {DeviceIndex: 0, SubnetId: subnet-02, Groups: [sg-02], AssociatePublicIpAddress: false, InterfaceType: efa}
        - {DeviceIndex: 1, SubnetId: subnet-02, Groups: [sg-02]}
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: trainer}]
  4xgpu_efa:
    max_wokers: 2
    node_config: {InstanceType: g6.12xlarge, ImageId: ami-0123456789abcdef0}
