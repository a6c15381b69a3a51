# The set-up makes the environment in which Ray runs. The GPU workers have a container of their own.
cluster_name: ranking
max_workers: 4
provider: {type: aws, region: eu-west-1}
auth: {ssh_user: ranker}
head_node_type: head
available_node_types:
  head:
    node_config: {InstanceType: g5.xlarge}
  gpu:
    node_config: {InstanceType: g5.2xlarge}
    docker: {worker_image: 123456789012.dkr.ecr.eu-west-1.amazonaws.com/ranking:7}
    initialization_commands:
      - sudo mkdir -p /scratch
      - echo 'ready' > ~/state
      - aws ecr get-login-password | docker login --username AWS --password-stdin 123456789012.dkr.ecr.eu-west-1.amazonaws.com
    worker_setup_commands: []
file_mounts:
  ~/ranking: .
  ~/.ssh/deploy: ~/.ssh/deploy
rsync_exclude: ["*.ckpt", runs/old]
rsync_filter: [.gitignore, .rayignore]
head_setup_commands:
  - chmod 600 ~/.ssh/deploy
  - python3 -m venv ~/venv
  - ~/venv/bin/pip install "ray[default,serve]==2.54.0"
head_start_ray_commands:
  - source ~/venv/bin/activate && ray stop
  - rm ~/ranking/lock; source ~/venv/bin/activate && PYTHONPATH=$HOME/ranking ray start --head
worker_start_ray_commands:
  - cd /app && uv run ray start --address=$RAY_HEAD_IP:6379
