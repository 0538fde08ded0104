{{- /* Most templates take (list <this chart's context> <an entry of groups>). */ -}}

{{- define "keyfan.name" -}}
{{- $name := printf "%s-%s" (index . 0).Release.Name (index . 1) -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name | trimSuffix "-" | trimSuffix ".") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- /* What selects a group's pods. They clash with no label of another chart. */ -}}
{{- define "keyfan.podLabels" -}}
keyfan-release: {{ (index . 0).Release.Name | quote }}
keyfan-group: {{ index . 1 | quote }}
{{- end -}}

{{- /* Takes (list <context> <name> <more labels>). */ -}}
{{- define "keyfan._metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "keyfan.name" . | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: keyfan
    app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
    app.kubernetes.io/component: {{ index . 1 | quote }}
    app.kubernetes.io/managed-by: {{ $root.Release.Service }}
    helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
    {{- with index . 2 }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{- define "keyfan._image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{- /* A group's values laid over the defaults, as JSON. */ -}}
{{- define "keyfan._group" -}}
{{- $root := index . 0 }}{{ $name := index . 1 -}}
{{- if not (hasKey $root.Values.groups $name) -}}
{{- fail (printf "there is no group %q: groups has %s" $name (keys $root.Values.groups | sortAlpha | toJson)) -}}
{{- end -}}
{{- $base := dict "kafka" (deepCopy $root.Values.kafka) "consumerGroup" (printf "%s-%s" $root.Release.Name $name) -}}
{{- mergeOverwrite $base (deepCopy $root.Values.defaults) (get $root.Values.groups $name | deepCopy) | toJson -}}
{{- end -}}

{{- /* Any value as text. Helm would print 1048576 as 1.048576e+06. */ -}}
{{- define "keyfan._text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{- /* The seconds in a duration that the schema has let through. */ -}}
{{- define "keyfan._seconds" -}}
{{- $units := dict "" 1 "s" 1 "m" 60 "h" 3600 "d" 86400 }}{{ $total := 0 -}}
{{- range regexFindAll "[0-9]+[smhd]?" (include "keyfan._text" .) -1 -}}
{{- $total = add $total (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[smhd]" .))) -}}
{{- end -}}
{{- $total -}}
{{- end -}}

{{- /* The bytes in a Kubernetes quantity or a keyfan size. */ -}}
{{- define "keyfan._bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{- $text := include "keyfan._text" . | lower | nospace | trimSuffix "b" -}}
{{- $number := regexFind "^[0-9.]+(e[+]?[0-9]+)?" $text -}}
{{- $unit := trimPrefix $number $text -}}
{{- if not (and $number (hasKey $units $unit)) }}{{ fail (printf "%v is not a size: write it like 256Mi" .) }}{{ end -}}
{{- mulf $number (get $units $unit) | int64 -}}
{{- end -}}
