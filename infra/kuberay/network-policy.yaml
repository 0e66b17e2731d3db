# UNTESTED on Kubernetes. See infra/README.md.
# Ray's own ports run code for whoever has its token, so only kbexpand's pods and KubeRay's operator may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kbexpand
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: kbexpand}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: kbexpand}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kuberay-system} # The operator's namespace.
          podSelector:
            matchExpressions: # Helm gives the operator the first name, and kustomize the second.
              - {key: app.kubernetes.io/name, operator: In, values: [kuberay-operator, kuberay]}
