{{- if .Values.defaultClass.create }}
{{- $spec := deepCopy (.Values.defaultClass.spec | default dict) }}
{{- /* Not a default in values.yaml, where Helm would merge it into an Azure spec. */}}
{{- if not (or (hasKey $spec "azure") (hasKey $spec "inCluster")) }}
{{- $_ := set $spec "inCluster" dict }}
{{- end -}}
apiVersion: busway.dev/v1alpha1
kind: ServiceBusClass
metadata:
  name: {{ .Values.defaultClass.name | quote }}
  labels:
    {{- include "busway.labels" . | nindent 4 }}
  annotations:
    busway.dev/default-class: "true"
    # A class in use holds a finalizer, which nothing would remove once the operator is gone.
    helm.sh/resource-policy: keep
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
