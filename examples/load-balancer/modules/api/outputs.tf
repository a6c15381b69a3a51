output "cluster_name" {
  description = "The cluster's generated name, as the commands take it."
  value       = rayfleet_cluster.main.name
}
