cluster_name: crawler
min_workers: 1
initial_workers: 2
max_workers: 3
max_workers: 6
target_utilization_fraction: 0.8
idle_timeout_minutes: 1
docker:
  image: ""
  container_name: ""
provider:
  type: aws
  region: eu-west-1
  use_internal_ips: yes
  cache_stopped_nodes: true
head_node:
  InstanceType: r5.xlarge
  ImageId: latest_dlami
  KeyName: crawler key
  SubnetIds: [subnet-0a1]
  SecurityGroupIds: [sg-0a1]
  IamInstanceProfile:
    Arn: arn:aws:iam::123456789012:instance-profile/crawler-head
worker_nodes:
  InstanceType: p3.2xlarge
  KeyName: crawler key
  SubnetIds: [subnet-0a1, subnet-0b2]
  SecurityGroupIds: [sg-0a1]
  IamInstanceProfile: {Name: crawler-worker}
  resources: {GPU: 1, cpus: 8}
  UserData: "#!/bin/sh\nsysctl vm.swappiness=1"
  BlockDeviceMappings:
    - {DeviceName: /dev/sdf, Ebs: {VolumeSize: 900}}
    - {DeviceName: /dev/xvda, Ebs: {VolumeSize: 60, Iops: 4000, DeleteOnTermination: false}}
file_mounts:
  ~/crawler: ~/work/crawler
  "~": ./dotfiles
rsync_exclude: ["*.warc"]
initialization_commands:
  - sudo apt-get install -y jq
setup_commands:
  - echo 'export PATH=/opt/py/bin:$PATH' >> ~/.bashrc
  - pip install ray==1.13.0
head_setup_commands:
worker_setup_commands: []
head_start_ray_commands:
  - ray stop --force || true
  - export CRAWL_DEPTH=3
  - source activate crawl; mkdir -p /spill && ray start --head --redis-port=6379 --include-webui --num-cpus=2 > /tmp/ray.log; sleep 5
  - python seed.py
worker_start_ray_commands:
  - PYTHONPATH=$HOME/crawler /opt/py/bin/ray start --redis-address=$RAY_HEAD_IP:6379 --num-cpus=$(nproc) --num-gpus 4
