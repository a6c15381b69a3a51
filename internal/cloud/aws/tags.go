package aws

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const maxTags, maxTagKey, maxTagValue = 50, 127, 256

// allTags merges the user's tags with Rayfleet's. The user may override only Name.
func allTags(ours cloud.Tags, users map[string]string) map[string]string {
	return fleet.Merge(map[string]string{"Name": ours.Cluster.Name + "-" + ours.Group}, users, ours.Pairs())
}

// encodeTags sorts the tags, because a repeated launch must have the same parameters.
func encodeTags(tags map[string]string) []types.Tag {
	var encoded []types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		encoded = append(encoded, types.Tag{Key: aws.String(key), Value: aws.String(tags[key])})
	}
	return encoded
}

func decodeTags(encoded []types.Tag) cloud.Tags {
	tags := make(map[string]string, len(encoded))
	for _, tag := range encoded {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return cloud.TagsOf(tags)
}

func checkTags(users map[string]string) error {
	ours := allTags(cloud.Tags{}, nil)
	for _, key := range slices.Sorted(maps.Keys(users)) {
		_, taken := ours[key]
		switch {
		case key == "" || utf8.RuneCountInString(key) > maxTagKey:
			return fmt.Errorf("the key of the tag %q must have 1 to %d characters", key, maxTagKey)
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			return fmt.Errorf(`the tag %q starts with "aws:", which AWS reserves; rename it`, key)
		case taken && strings.HasPrefix(key, cloud.TagPrefix):
			return fmt.Errorf("the tag %q is one that Rayfleet sets; rename it", key)
		case utf8.RuneCountInString(users[key]) > maxTagValue:
			return fmt.Errorf("the value of the tag %q must have at most %d characters", key, maxTagValue)
		}
	}
	if excess := len(allTags(cloud.Tags{}, users)) - maxTags; excess > 0 {
		return fmt.Errorf("EC2 allows %d tags and Rayfleet sets %d; remove %d from tags or default_tags", maxTags, len(ours), excess)
	}
	return nil
}
