package aws

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

type reason struct {
	kind   cloud.RefusalKind
	remedy string
}

var (
	noCapacity      = reason{cloud.NoCapacity, "allow more zones, another market or another instance type"}
	overQuota       = reason{cloud.OverQuota, "ask for more in Service Quotas, or lower the group's size"}
	throttled       = reason{cloud.Throttled, "the account is making too many calls in this region"}
	notAllowed      = reason{cloud.Forbidden, "grant the permission; Rayfleet's AWS guide lists those that are needed"}
	badCredentials  = reason{cloud.Forbidden, "check the AWS credentials, and that the region is enabled for the account"}
	badRequest      = reason{cloud.BadRequest, "correct the setting named in this error"}
	diskKeyUnusable = reason{cloud.Forbidden, "check that the KMS key of the disks is enabled, and that Terraform and the head may use it; Rayfleet's AWS guide lists the permissions"}
)

var reasons = map[string]reason{
	"InsufficientInstanceCapacity":         noCapacity,
	"InsufficientCapacity":                 noCapacity,
	"InsufficientHostCapacity":             noCapacity,
	"InsufficientReservedInstanceCapacity": noCapacity,
	"InsufficientVolumeCapacity":           noCapacity,
	"ReservationCapacityExceeded":          noCapacity,
	"UnfulfillableCapacity":                noCapacity,
	"Unsupported":                          noCapacity,
	"InsufficientFreeAddressesInSubnet":    {cloud.NoCapacity, "give the cluster larger subnets"},
	"SpotMaxPriceTooLow":                   {cloud.NoCapacity, "raise or remove spot_max_price"},

	"VcpuLimitExceeded":            overQuota,
	"InstanceLimitExceeded":        overQuota,
	"MaxSpotInstanceCountExceeded": overQuota,
	"VolumeLimitExceeded":          overQuota,
	"MaxIOPSLimitExceeded":         overQuota,

	"RequestLimitExceeded":         throttled,
	"RequestResourceCountExceeded": throttled,
	"Throttling":                   throttled,
	"ThrottlingException":          throttled,

	"UnauthorizedOperation": notAllowed,
	"AccessDenied":          notAllowed,
	"AccessDeniedException": notAllowed,
	"AuthFailure":           badCredentials,
	"ExpiredToken":          badCredentials,
	"InvalidClientTokenId":  badCredentials,
	"SignatureDoesNotMatch": badCredentials,
	"Blocked":               {cloud.Forbidden, "ask AWS Support about the account"},
	"PendingVerification":   {cloud.Forbidden, "wait until AWS has verified the account"},
	"OptInRequired":         {cloud.Forbidden, "subscribe to the image or the service"},
	"OperationNotPermitted": {cloud.Forbidden, "remove the protection or the setting named in this error"},
	"AuthFailure.ServiceLinkedRoleCreationNotPermitted": {
		cloud.Forbidden, "run once for the account: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com",
	},

	"InvalidAMIID.NotFound":   {cloud.BadRequest, "set image to an AMI of this region that the account may use"},
	"InvalidKeyPair.NotFound": {cloud.BadRequest, "set ssh_key to the name of a key pair in this region"},

	targetGroupNotFound: {cloud.BadRequest, "correct the ARN in target_groups, which must be of this account and region"},
	"InvalidTarget":     {cloud.BadRequest, "the instance must be running, and in the target group's VPC"},
	"TooManyTargets":    {cloud.OverQuota, "ask for more targets in Service Quotas, or run fewer replicas"},
}

// stateReasons are the codes with which EC2 terminates an instance after it has accepted the launch.
var stateReasons = map[string]reason{
	"Server.InsufficientInstanceCapacity": noCapacity,
	"Server.SpotInstanceShutdown":         noCapacity,
	"Server.SpotInstanceTermination":      noCapacity,
	"Client.VolumeLimitExceeded":          {cloud.OverQuota, "ask for more EBS storage in Service Quotas, or lower disk_gb"},
	"Client.InvalidKMSKey.InvalidState":   diskKeyUnusable,
	// EC2 gives no detail with this code. Its guide says that the usual cause is missing permission to use the KMS key.
	"Client.InternalError":            diskKeyUnusable,
	"Client.InvalidSnapshot.NotFound": {cloud.BadRequest, "a snapshot of the image or the launch template is gone; choose another"},
}

func stopReasonOf(state types.StateReason) cloud.StopReason {
	code, message := aws.ToString(state.Code), aws.ToString(state.Message)
	// A message starts with a code that can be more specific: Client.InternalError is reported under the code Server.InternalError.
	if !strings.HasPrefix(message, "Client.") && !strings.HasPrefix(message, "Server.") {
		message = strings.Trim(code+": "+message, ": ")
	}
	exact, _, _ := strings.Cut(message, ":")
	why := cmp.Or(stateReasons[exact], stateReasons[code])
	if why.kind == "" {
		return cloud.StopReason{Message: message}
	}
	return cloud.StopReason{Kind: why.kind, Message: fmt.Sprintf("%s (%s)", message, why.remedy)}
}

// classify returns a Refusal if AWS rejected the request. Any other error means that the outcome is unknown.
func classify(doing string, err error) error {
	failure, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return fmt.Errorf("%s: %w", doing, err)
	}
	code := failure.ErrorCode()
	why, known := reasons[code]
	switch {
	case known:
	case !rejected(err):
		return fmt.Errorf("%s: %w", doing, err)
	case strings.HasSuffix(code, "LimitExceeded"):
		why = overQuota
	default:
		why = badRequest
	}
	return cloud.Refuse(why.kind, "%s: %s: %s (%s)", doing, code, failure.ErrorMessage(), why.remedy)
}

// rejected reports whether AWS found the request invalid. It is false for a proxy's error and for a transient fault.
func rejected(err error) bool {
	switch codeOf(err) {
	case "", "UnknownError", "RequestExpired", "RequestTimeout":
		return false
	}
	var response interface{ HTTPStatusCode() int }
	return errors.As(err, &response) && response.HTTPStatusCode()/100 == 4
}

func codeOf(err error) string {
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		return failure.ErrorCode()
	}
	return ""
}
