package boot

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"berth/internal/selfhosted/release"
)

// Controller is everything in a controller's user data. Live controllers are
// compared by these settings, not by their bytes, so a newer Berth's scripts
// reach a controller only when something else replaces it.
type Controller struct {
	Node
	// Slot counts from 1. It names the etcd member, whichever instance holds it.
	Slot    int
	Address string
	Volume  string
	// Peers are the addresses of every slot.
	Peers []string

	PodCIDR     string
	ServiceCIDR string
	Flannel     bool
	Bucket      string

	// Era counts restores. A controller sets aside data from an earlier one.
	Era int
	// Founder lets a controller with no data start etcd alone, from Snapshot if
	// that is set. Any other joins its peers, however long that takes.
	Founder  bool
	Snapshot string
}

const controllerUnit = `[Unit]
Description=Berth's controller: first boot, health reports and chores
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/local/sbin/berth-controller run
Restart=always
RestartSec=5
StandardOutput=journal+console

[Install]
WantedBy=multi-user.target
`

// Render returns the user data.
func (c Controller) Render() (string, error) {
	settings, err := c.settingsFile(release.ForController,
		setting{"SLOT", strconv.Itoa(c.Slot)}, setting{"ADDRESS", c.Address}, setting{"VOLUME", c.Volume},
		setting{"PEERS", strings.Join(c.Peers, ",")}, setting{"POD_CIDR", c.PodCIDR}, setting{"SERVICE_CIDR", c.ServiceCIDR},
		setting{"BUCKET", c.Bucket}, setting{"ERA", strconv.Itoa(c.Era)},
		setting{"FOUNDER", strconv.FormatBool(c.Founder)}, setting{"SNAPSHOT", c.Snapshot})
	document := cloudConfigHeader + settings +
		packedFile("/usr/local/sbin/berth-controller", "0755", script("node.sh", "etcd.sh", "chores.sh", "controller.sh")) +
		plainFile("/etc/systemd/system/berth-controller.service", "0644", controllerUnit)
	if c.Flannel {
		document += packedFile("/etc/berth/network.yaml", "0644", strings.Replace(script("flannel.yaml"), "POD_CIDR", c.PodCIDR, 1))
	}
	return document + "runcmd:\n- [systemctl, enable, --now, berth-controller.service]\n", err
}

// Controller reads back the settings that tell whether a controller is up to date.
func (s Settings) Controller() Controller {
	slot, _ := strconv.Atoi(s["SLOT"])
	era, _ := strconv.Atoi(s["ERA"])
	return Controller{
		Node: Node{Cluster: s["CLUSTER"], Endpoint: s["ENDPOINT"], Version: s["VERSION"]},
		Slot: slot, Address: s["ADDRESS"], Volume: s["VOLUME"], ServiceCIDR: s["SERVICE_CIDR"], Bucket: s["BUCKET"], Era: era,
	}
}

func packedFile(path, mode, text string) string {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid, and a buffer takes every write
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return fmt.Sprintf("- path: %s\n  permissions: '%s'\n  encoding: gz+b64\n  content: %s\n", path, mode, base64.StdEncoding.EncodeToString(packed.Bytes()))
}
