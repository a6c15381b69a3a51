cluster_name: tiny
provider:
  type: aws
