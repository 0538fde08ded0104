{{- /*
The keyfan_info series of a group's pods. Each pod reports on its own
partitions only, and no other metric names the group, so queries multiply by
this and then add up.
*/ -}}
{{- define "keyfan._members" -}}
{{- $root := index . 0 -}}
{{- $selector := $root.Values.monitoring.selector | default (printf "namespace=%q" $root.Release.Namespace) -}}
keyfan_info{ {{- $selector }}, group={{ (include "keyfan._group" . | fromJson).consumerGroup | quote }}}
{{- end -}}
