# Every credential here is made up, and has "hush" in it.
cluster_name: solo
max_workers: 0
provider:
  type: aws
  region: us-east-1
  aws_credentials:
    aws_access_key_id: hush-access-id
    aws_secret_access_key: hush/0123456789
auth:
  ssh_private_key: ~/.ssh/solo.pem
docker:
  image: rayproject/ray:2.54.0
  run_options: ["--env WANDB_API_KEY=hush1", "-e TOKENIZERS_PARALLELISM=false", "--label=db_password=hush2"]
file_mounts:
  ~/.aws: ~/.aws
setup_commands:
  - pip install git+https://robot:hush3@git.example.com/team/tools.git --index-url http://mirror.example.com:8080
  - echo 'export HF_TOKEN=hush4' >> /etc/solo.env
  - ./register hush/0123456789
  - export GIT_TOKEN=$(cat /run/token) && ./fetch --token "$GIT_TOKEN"
  - |
    cat > /etc/solo.conf <<'END'
    password = hush5
    END
head_start_ray_commands:
  - DATABASE_URL=postgres://app:hush6@db/app RAY_AUTH_TOKEN=hush7 ray start --head --redis-password=hush8
