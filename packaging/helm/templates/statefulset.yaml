{{- include "epochcast.check" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epochcast.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-pods
  replicas: {{ .Values.replicas }}
  # No member is ready alone, so they must start together. Updates still take one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "epochcast.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "epochcast.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7401
        runAsGroup: 7401
        fsGroup: 7401
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels: {{- include "epochcast.selector" $ | nindent 20 }}
            {{- end }}
        {{- end }}
      containers:
        - name: epochcast
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --name=$(POD_NAME)
            # Below the top of the volume, which may have lost+found and belongs to root.
            - --data-dir=/var/lib/epochcast/data
            - --listen={{ .Values.listenHost }}:7401
            - --peer-listen={{ .Values.listenHost }}:7501
            - --metrics-listen={{ .Values.listenHost }}:7601
            {{- if .Values.insecure }}
            - --insecure
            {{- else }}
            # Whoever can run a command in a pod has its key and its store in any case.
            - --admin=$(POD_NAME)
            {{- end }}
            {{- range .Values.admins }}
            - {{ print "--admin=" . | toJson }}
            {{- end }}
            {{- if .Values.access }}
            - --access=/etc/epochcast/settings/access
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: EPOCHCAST_MEMBERS
              valueFrom: {configMapKeyRef: {name: {{ .Release.Name }}, key: members}}
            - name: EPOCHCAST_MEMORY
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            # The rest also serve the CLI under `kubectl exec`.
            - {name: EPOCHCAST_ENDPOINTS, value: $(POD_NAME)}
            {{- if .Values.tls.secret }}
            - {name: EPOCHCAST_TLS_CERT, value: /etc/epochcast/tls/tls.crt}
            - {name: EPOCHCAST_TLS_KEY, value: /etc/epochcast/tls/tls.key}
            - {name: EPOCHCAST_TLS_CA, value: /etc/epochcast/tls/ca.crt}
            {{- end }}
          ports:
            - {name: client, containerPort: 7401}
            - {name: peer, containerPort: 7501}
            - {name: metrics, containerPort: 7601}
          # The port opens once the store has, which may take a while after an upgrade.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/epochcast}
            - {name: settings, mountPath: /etc/epochcast/settings, readOnly: true}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/epochcast/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ .Release.Name }}}}
        {{- with .Values.tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 288}} # 0440
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
