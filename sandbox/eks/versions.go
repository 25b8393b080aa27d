package eks

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	api "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// release is a Kubernetes version on EKS's calendar.
type release struct {
	version                                 string
	status                                  types.VersionStatus
	released, endOfStandard, endOfExtension string
}

const defaultVersion = "1.36"

// releases is the calendar of December 2026. The statuses are fixed, so that no test rots as the dates pass.
// The dates of 1.36 are estimates.
var releases = []release{
	{"1.36", types.VersionStatusStandardSupport, "2026-06-02", "2027-08-02", "2028-08-02"},
	{"1.35", types.VersionStatusStandardSupport, "2026-01-27", "2027-03-27", "2028-03-27"},
	{"1.34", types.VersionStatusExtendedSupport, "2025-10-02", "2026-12-02", "2027-12-02"},
	{"1.33", types.VersionStatusExtendedSupport, "2025-05-29", "2026-07-29", "2027-07-29"},
	{"1.32", types.VersionStatusExtendedSupport, "2025-01-23", "2026-03-23", "2027-03-23"},
	{"1.31", types.VersionStatusUnsupported, "2024-09-26", "2025-11-26", "2026-11-26"},
	{"1.30", types.VersionStatusUnsupported, "2024-05-23", "2025-07-23", "2026-07-23"},
}

func versionStatus(version string) types.VersionStatus {
	for _, r := range releases {
		if r.version == version {
			return r.status
		}
	}
	return types.VersionStatusUnsupported
}

func checkVersion(version string) error {
	if versionStatus(version) == types.VersionStatusUnsupported {
		return invalidParameter("unsupported Kubernetes version %s", version)
	}
	return nil
}

// minor is 35 for "1.35", and 0 for what is no version.
func minor(version string) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(version, "1."))
	return number
}

func (c *call) describeClusterVersions(in *api.DescribeClusterVersionsInput) (*api.DescribeClusterVersionsOutput, error) {
	var found []types.ClusterVersionInformation
	oldStatus := in.Status // Older clients still send it.
	filtered := aws.ToBool(in.IncludeAll) || len(in.ClusterVersions) > 0 || in.VersionStatus != "" || oldStatus != ""
	for _, r := range releases {
		status := types.ClusterVersionStatus(strings.ReplaceAll(strings.ToLower(string(r.status)), "_", "-"))
		switch {
		case !filtered && r.status == types.VersionStatusUnsupported:
		case aws.ToBool(in.DefaultOnly) && r.version != defaultVersion:
		case len(in.ClusterVersions) > 0 && !slices.Contains(in.ClusterVersions, r.version):
		case in.VersionStatus != "" && in.VersionStatus != r.status, oldStatus != "" && oldStatus != status:
		default:
			found = append(found, types.ClusterVersionInformation{
				ClusterVersion: new(r.version), ClusterType: new("eks"), DefaultPlatformVersion: new(platformVersion),
				DefaultVersion: r.version == defaultVersion, KubernetesPatchVersion: new(r.version + ".5"),
				Status: status, VersionStatus: r.status, ReleaseDate: date(r.released),
				EndOfStandardSupportDate: date(r.endOfStandard), EndOfExtendedSupportDate: date(r.endOfExtension),
			})
		}
	}
	found, next, err := page(found, in.MaxResults, in.NextToken)
	return &api.DescribeClusterVersionsOutput{ClusterVersions: found, NextToken: next}, err
}

func date(text string) *time.Time {
	t, _ := time.Parse(time.DateOnly, text)
	return &t
}
