package aws

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/retry"
	s3store "github.com/rayfleet/terraform-provider-rayfleet/internal/store/s3"
)

// listingDelay is how long EC2 may report that a new instance does not exist.
const listingDelay = 5 * time.Minute

type ec2Cloud struct {
	api    clients
	region string
	store  s3store.Address
	// knownAccount is set on a VM, which then needs no call to STS.
	knownAccount string
	waits        consistencyWaits

	accounts     cloud.TTLCache[string]
	images       cloud.TTLCache[types.Image]
	templates    cloud.TTLCache[launchTemplate]
	targetGroups cloud.TTLCache[targetGroup]
	// regionTypes is read only by Terraform, whose run is short.
	regionTypes cloud.TTLCache[regionTypes]
}

// consistencyWaits says how long to wait for EC2, which is eventually consistent, to know of a new instance or instance profile.
type consistencyWaits struct{ firstDelay, instance, profile time.Duration }

func newCloud(api clients, region string, store s3store.Address) *ec2Cloud {
	return &ec2Cloud{
		api: api, region: region, store: store,
		waits: consistencyWaits{firstDelay: 500 * time.Millisecond, instance: listingDelay, profile: 30 * time.Second},
		// A template's default version can change.
		templates: cloud.TTLCache[launchTemplate]{TTL: time.Minute},
	}
}

func (c *ec2Cloud) Traits() cloud.Traits {
	return cloud.Traits{Remote: true, ListingDelay: listingDelay}
}

func (c *ec2Cloud) Location(ctx context.Context) (fleet.Location, error) {
	if err := c.checkRegion(); err != nil {
		return fleet.Location{}, err
	}
	account, err := c.accounts.Get("", func() (string, error) {
		if c.knownAccount != "" {
			return c.knownAccount, nil
		}
		caller, err := c.api.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err != nil {
			return "", classify("looking up the account of the AWS credentials", err)
		}
		return aws.ToString(caller.Account), nil
	})
	return fleet.Location{Cloud: name, Account: account, Region: c.region}, err
}

func (c *ec2Cloud) checkRegion() error {
	if c.region == "" {
		return cloud.Refuse(cloud.BadRequest, "no AWS region is set; give region in the provider's aws attribute, or set AWS_REGION")
	}
	return nil
}

var errNotYet = errors.New("EC2 does not know of it yet")

// repeat calls try until it is done, or until a call ends after the timeout. It fails only if the context ends.
// It never gives up early, because Terminate takes an instance that is still unknown after the timeout to be gone.
func (w consistencyWaits) repeat(ctx context.Context, timeout time.Duration, try func() (done bool)) error {
	deadline := time.Now().Add(timeout)
	err := retry.Policy{FirstDelay: w.firstDelay, MaxDelay: 10 * time.Second}.Do(ctx, func() (bool, error) {
		if try() || !time.Now().Before(deadline) {
			return false, nil
		}
		return true, errNotYet
	})
	if err != nil {
		return ctx.Err()
	}
	return nil
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}
