{{- /*
Takes `kafka` values. Gives, as JSON, the variables of the connection and the
sources of the one volume that holds its secrets. The settings file names no
secret's path, so that `keyfan check` can read it outside the cluster.
*/ -}}
{{- define "keyfan._connection" -}}
{{- $env := dict }}{{ $sources := list -}}
{{- $secrets := dict
  "TLS_CA_FILE" .tls.caSecret
  "TLS_CERT_FILE" (dict "name" .tls.clientSecret.name "key" "tls.crt")
  "TLS_KEY_FILE" (dict "name" .tls.clientSecret.name "key" "tls.key")
  "SASL_PASSWORD_FILE" .sasl.passwordSecret
  "SASL_TOKEN_FILE" .sasl.tokenSecret
  "SASL_CLIENT_SECRET_FILE" .sasl.clientSecret -}}
{{- range $setting, $secret := $secrets -}}
  {{- if $secret.name -}}
    {{- $file := trimSuffix "_FILE" $setting | lower | replace "_" "-" -}}
    {{- $_ := set $env $setting (printf "/keyfan/secrets/%s" $file) -}}
    {{- $sources = append $sources (dict "secret" (dict "name" $secret.name "items" (list (dict "key" $secret.key "path" $file)))) -}}
  {{- end -}}
{{- end -}}
{{- if .sasl.tokenAudience -}}
  {{- if .sasl.tokenSecret.name }}{{ fail "kafka.sasl has both tokenSecret and tokenAudience: remove one" }}{{ end -}}
  {{- $_ := set $env "SASL_TOKEN_FILE" "/keyfan/secrets/sasl-token" -}}
  {{- $sources = append $sources (dict "serviceAccountToken" (dict "audience" .sasl.tokenAudience "path" "sasl-token")) -}}
{{- end -}}
{{- if or .tls.enabled .tls.caSecret.name .tls.clientSecret.name }}{{ $_ := set $env "TLS" "true" }}{{ end -}}
{{- range $setting, $value := dict
  "SASL_MECHANISM" .sasl.mechanism
  "SASL_USERNAME" .sasl.username
  "SASL_TOKEN_URL" .sasl.tokenUrl
  "SASL_CLIENT_ID" .sasl.clientId
  "SASL_SCOPES" (join "," .sasl.scopes) -}}
  {{- if $value }}{{ $_ := set $env $setting $value }}{{ end -}}
{{- end -}}
{{- $list := list -}}
{{- range $setting, $value := $env -}}
  {{- $list = append $list (dict "name" (printf "KEYFAN_%s" $setting) "value" $value) -}}
{{- end -}}
{{- toJson (dict "env" $list "sources" $sources) -}}
{{- end -}}

{{- /* Takes `kafka` values. */ -}}
{{- define "keyfan._brokers" -}}
{{- if not .brokers }}{{ fail "set kafka.brokers, such as [kafka:9092]" }}{{ end -}}
{{- if kindIs "string" .brokers }}{{ nospace .brokers }}{{ else }}{{ join "," .brokers }}{{ end -}}
{{- end -}}

{{- /* A group's keyfan.yaml. */ -}}
{{- define "keyfan._settings" -}}
{{- $name := index . 1 -}}
{{- $group := include "keyfan._group" . | fromJson -}}
{{- range $setting, $_ := $group.settings -}}
  {{- if regexMatch "^(brokers|topic|tls.*|sasl.*)$" $setting -}}
    {{- fail (printf "groups.%s.settings.%s: set it under kafka" $name $setting) -}}
  {{- else if regexMatch "^(group|keys.*|exclude.*|streams|socket.*|admin|peer.*|name)$" $setting -}}
    {{- fail (printf "groups.%s.settings.%s: the chart sets this; see keys, exclude, streams, consumerGroup, peers and sidecar" $name $setting) -}}
  {{- end -}}
{{- end -}}
{{- $settings := dict
  "brokers" (include "keyfan._brokers" $group.kafka | splitList ",")
  "topic" (required "set kafka.topic" $group.kafka.topic)
  "group" $group.consumerGroup -}}
{{- range $field, $value := get (include "keyfan._keys" (index . 0) | fromJson) $name -}}
  {{- if $value }}{{ $_ := set $settings $field $value }}{{ end -}}
{{- end -}}
{{- toYaml (merge $settings $group.settings) -}}
{{- end -}}
