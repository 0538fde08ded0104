{{- /*
Which keys each group takes, once `rest` and `moves` are worked out. A key that
no group takes is committed past in silence, so whatever cannot be rendered
right is refused.
*/ -}}

{{- /* The patterns in a group's field (keys or exclude) and in that of its streams. */ -}}
{{- define "keyfan._patterns" -}}
{{- $group := index . 0 }}{{ $field := index . 1 -}}
{{- $all := get $group $field | default list -}}
{{- range $group.streams }}{{ $all = concat $all (get . $field | default list) }}{{ end -}}
{{- toJson $all -}}
{{- end -}}

{{- /* The first of some patterns that takes a key, or is that very pattern. */ -}}
{{- define "keyfan._covering" -}}
{{- $key := index . 1 }}{{ $found := "" -}}
{{- range index . 0 -}}
{{- $regexp := "" -}}
{{- if hasPrefix "re:" . -}}
{{- $regexp = trimPrefix "re:" . -}}
{{- else -}}
{{- $regexp = regexQuoteMeta . | replace `\*` ".*" | replace `\?` "." -}}
{{- $regexp = regexReplaceAll `\\\[!(.*?)\\\]` $regexp "[^${1}]" -}}
{{- $regexp = regexReplaceAll `\\\[(.*?)\\\]` $regexp "[${1}]" -}}
{{- range regexFindAll `\\\{.*?\\\}` $regexp -1 -}}
{{- $regexp = replace . (printf "(%s)" (trimPrefix `\{` . | trimSuffix `\}` | replace "," "|")) $regexp -}}
{{- end -}}
{{- end -}}
{{- if and (not $found) (or (eq . $key) (regexMatch (printf "^(?s:%s)$" $regexp) $key)) }}{{ $found = . }}{{ end -}}
{{- end -}}
{{- $found -}}
{{- end -}}

{{- /* Takes the context. Gives, as JSON, each group's keys, exclude and streams. */ -}}
{{- define "keyfan._keys" -}}
{{- $out := dict }}{{ $named := dict }}{{ $rest := "" -}}
{{- range $name, $group := .Values.groups -}}
  {{- $_ := set $out $name (merge (pick $group "keys" "exclude" "streams" | deepCopy) (dict "keys" list "exclude" list)) -}}
  {{- if and $group.keys $group.streams -}}
    {{- fail (printf "groups.%s has both keys and streams: list each key in a stream" $name) -}}
  {{- end -}}
  {{- if not $group.rest -}}
    {{- $_ := set $named $name (include "keyfan._patterns" (list $group "keys") | fromJsonArray) -}}
  {{- else if $rest -}}
    {{- fail (printf "groups.%s and groups.%s both have rest: true, and would both run those tasks" $rest $name) -}}
  {{- else if $group.keys -}}
    {{- fail (printf "groups.%s has both rest: true and keys: remove one" $name) -}}
  {{- else if and $group.streams (not (has "*" (include "keyfan._patterns" (list $group "keys") | fromJsonArray))) -}}
    {{- fail (printf "groups.%s has rest: true, so one of its streams needs keys: [\"*\"]" $name) -}}
  {{- else -}}
    {{- $rest = $name -}}
  {{- end -}}
{{- end -}}

{{- $allNamed := list -}}
{{- range $named }}{{ $allNamed = concat $allNamed . }}{{ end -}}
{{- if $rest -}}
  {{- $group := get $out $rest -}}
  {{- if has "*" $allNamed -}}
    {{- fail (printf "groups.%s has rest: true, but another group takes \"*\" and leaves it nothing" $rest) -}}
  {{- end -}}
  {{- range $name, $patterns := $named -}}
    {{- $accounted := $group.exclude -}}
    {{- range omit $named $name }}{{ $accounted = concat $accounted . }}{{ end -}}
    {{- range (get $out $name).exclude -}}
      {{- if not (include "keyfan._covering" (list $accounted .)) -}}
        {{- fail (printf "groups.%s excludes %q, which the rest group cannot take back: give it to another group, or add it to groups.%s.exclude to drop it" $name . $rest) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $group "exclude" (concat $group.exclude $allNamed | uniq) -}}
{{- end -}}

{{- $moved := list -}}
{{- range $i, $move := .Values.moves -}}
  {{- $at := printf "moves[%d]" $i }}{{ $key := $move.key -}}
  {{- range list $move.from $move.to -}}
    {{- if not (hasKey $out .) }}{{ fail (printf "%s: there is no group %q: groups has %s" $at . (keys $out | sortAlpha | toJson)) }}{{ end -}}
  {{- end -}}
  {{- if eq $move.from $move.to }}{{ fail (printf "%s: from and to are the same group" $at) }}{{ end -}}
  {{- range $moved -}}
    {{- if or (include "keyfan._covering" (list (list .) $key)) (include "keyfan._covering" (list (list $key) .)) -}}
      {{- fail (printf "%s: %q overlaps %q of an earlier move: finish that one first" $at $key .) -}}
    {{- end -}}
  {{- end -}}
  {{- $moved = append $moved $key -}}

  {{- $has := $rest -}}
  {{- range $name, $patterns := $named -}}
    {{- $excluded := include "keyfan._covering" (list (get $.Values.groups $name).exclude $key) -}}
    {{- if and (include "keyfan._covering" (list $patterns $key)) (not $excluded) -}}
      {{- if ne $name $move.from -}}
        {{- fail (printf "%s: groups.%s takes %q already: until the move is over, only groups.%s should" $at $name $key $move.from) -}}
      {{- end -}}
      {{- $has = $name -}}
    {{- else if ne $name $move.from -}}
      {{- range $patterns -}}
        {{- if include "keyfan._covering" (list (list $key) .) -}}
          {{- fail (printf "%s: %q covers %q of groups.%s, which would then have two groups" $at $key . $name) -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if ne $has $move.from -}}
    {{- fail (printf "%s: groups.%s does not take %q: leave the key there until the move is over" $at $move.from $key) -}}
  {{- end -}}
  {{- with include "keyfan._covering" (list (get $.Values.groups $move.to).exclude $key) -}}
    {{- fail (printf "%s: groups.%s excludes %q, so it would never take %q" $at $move.to . $key) -}}
  {{- end -}}

  {{- $from := get $out $move.from }}{{ $to := get $out $move.to -}}
  {{- $since := dict "pattern" $key "since" $move.since -}}
  {{- $_ := set $from "exclude" (append $from.exclude $since) -}}
  {{- if eq $move.to $rest -}}
    {{- with include "keyfan._covering" (list (without $allNamed $key) $key) -}}
      {{- fail (printf "%s: the rest group cannot take %q while another group has the pattern %q: spell out that group's keys" $at $key .) -}}
    {{- end -}}
    {{- $_ := set $to "exclude" (append (without $to.exclude $key) (dict "pattern" $key "before" $move.since)) -}}
  {{- else if or $to.streams $move.stream -}}
    {{- $stream := get ($to.streams | default dict) ($move.stream | default "") -}}
    {{- if not (kindIs "map" $stream) -}}
      {{- fail (printf "%s: stream must be one of the streams of groups.%s, %s" $at $move.to (keys ($to.streams | default dict) | sortAlpha | toJson)) -}}
    {{- end -}}
    {{- $_ := set $stream "keys" (append ($stream.keys | default list) $since) -}}
  {{- else -}}
    {{- $_ := set $to "keys" (append $to.keys $since) -}}
  {{- end -}}
{{- end -}}

{{- range $name, $group := $out -}}
  {{- if not (or $group.keys $group.streams (eq $name $rest)) -}}
    {{- fail (printf "groups.%s names no keys: give it keys, streams or rest: true" $name) -}}
  {{- end -}}
  {{- range $stream, $settings := $group.streams -}}
    {{- if not $settings.keys }}{{ fail (printf "groups.%s.streams.%s names no keys" $name $stream) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toJson $out -}}
{{- end -}}
