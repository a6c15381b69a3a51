terraform import rayfleet_service.api demo/api
