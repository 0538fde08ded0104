//go:build tools

package ship

import (
	"strings"
	"testing"
)

// spillOf is a rendered pod's spill: its variables, and its volume's mount and size limit.
type spillOf struct{ size, dir, mount, sizeLimit string }

func renderedSpill(pod podTemplate) (got spillOf) {
	for _, c := range pod.Spec.InitContainers {
		for _, variable := range c.Env {
			switch variable.Name {
			case "KEYFAN_SPILL":
				got.size = variable.Value
			case "KEYFAN_SPILL_DIR":
				got.dir = variable.Value
			}
		}
		for _, mount := range c.VolumeMounts {
			if mount.Name == "keyfan-spill" {
				got.mount = mount.MountPath
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Name == "keyfan-spill" {
			got.sizeLimit = volume.EmptyDir.Medium + volume.EmptyDir.SizeLimit
		}
	}
	return got
}

func TestTheSpillHasADiskVolumeWithinTheStorageLimit(t *testing.T) {
	t.Parallel()
	on := func(size, sizeLimit string) spillOf {
		return spillOf{size, "/keyfan/spill", "/keyfan/spill", sizeLimit}
	}
	limit := func(size string) string { return "resources: {limits: {ephemeral-storage: " + size + "}}" }
	off := spillOf{size: "off"}
	cases := map[string]struct {
		values string
		want   spillOf
	}{
		"plain":    {"", on("4294967296", "4160Mi")},
		"sized":    {"settings: {spill: 20GiB}", on("21474836480", "20544Mi")},
		"number":   {"settings: {spill: 1048576}", on("1048576", "65Mi")},
		"folder":   {"settings: {spill_dir: /scratch}", spillOf{"4294967296", "/scratch", "/scratch", "4160Mi"}},
		"unquoted": {"settings: {spill: off}", off},
		"quoted":   {`settings: {spill: "Off"}`, off},
		"zero":     {"settings: {spill: 0}", off},
		"limited":  {"sidecar: {" + limit("1Gi") + "}, worker: {" + limit("9Gi") + "}", on("536870912", "576Mi")},
		"ample":    {"sidecar: {" + limit("50G") + "}", on("4294967296", "4160Mi")},
		"tiny":     {"sidecar: {" + limit("200Mi") + "}", off},
		"fitted":   {"settings: {spill: 896MiB}, sidecar: {" + limit("1Gi") + "}", on("939524096", "960Mi")},
		"workers":  {"worker: {" + limit("1Gi") + "}, extraWorkers: {second: {}}", on("1073741824", "1088Mi")},
		"init":     {"pod: {initContainers: [{name: i, image: i, " + limit("1Gi") + "}]}", on("536870912", "576Mi")},
	}
	text := "kafka: {brokers: [kafka:9092], topic: t}\ndefaults: {worker: {image: w}}\ngroups:\n"
	for name, c := range cases {
		text += "  " + name + ": {keys: [" + name + "], " + c.values + "}\n"
	}
	r := render(t, chart, values(t, text))
	for name, c := range cases {
		if got := renderedSpill(r.find(t, "Deployment", "tasks-"+name).Spec.Template); got != c.want {
			t.Errorf("with {%s} the spill is %+v, want %+v", c.values, got, c.want)
		}
	}
}

func TestTheChartAsksForNoStorage(t *testing.T) {
	t.Parallel()
	if out := run(t, nil, template(chart, sample("two-groups"))...); strings.Contains(out, "ephemeral-storage") {
		t.Errorf("a pod has a request or a limit for storage:\n%s", out)
	}
}

func TestASpillAboveTheStorageLimitIsRefused(t *testing.T) {
	t.Parallel()
	change := values(t, "defaults: {settings: {spill: 1GiB}, sidecar: {resources: {limits: {ephemeral-storage: 1Gi}}}}")
	out, err := command(t.Context(), nil, template(chart, sample("two-groups"), change)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "above the ephemeral-storage limit (1024Mi)") {
		t.Errorf("got %v: %.400s", err, out)
	}
}
