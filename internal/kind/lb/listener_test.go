package lb

import (
	"maps"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

func TestNewWeightsKeepAuthentication(t *testing.T) {
	weights := Weights{"arn:blue": 90, "arn:green": 10}
	actions := weights.actions([]types.Action{
		{Type: types.ActionTypeEnumForward, Order: aws.Int32(7), TargetGroupArn: new("arn:old")},
		{Type: types.ActionTypeEnumAuthenticateOidc, Order: aws.Int32(3), AuthenticateOidcConfig: &types.AuthenticateOidcActionConfig{ClientId: new("shop")}},
	})
	if len(actions) != 2 || !maps.Equal(weightsOf(actions), weights) {
		t.Fatalf("the actions are %+v", actions)
	}
	if login := actions[0].AuthenticateOidcConfig; login == nil || aws.ToString(login.ClientId) != "shop" || !aws.ToBool(login.UseExistingClientSecret) {
		t.Errorf("the first action authenticates with %+v", login)
	}
	if first, last := aws.ToInt32(actions[0].Order), aws.ToInt32(actions[1].Order); first >= last {
		t.Errorf("the forward has order %d, and the login %d", last, first)
	}
}

func TestNewWeightsReplaceAnotherAnswer(t *testing.T) {
	actions := Weights{"arn:blue": 1}.actions([]types.Action{{Type: types.ActionTypeEnumFixedResponse}})
	if len(actions) != 1 || actions[0].Type != types.ActionTypeEnumForward {
		t.Errorf("the actions are %+v", actions)
	}
}
