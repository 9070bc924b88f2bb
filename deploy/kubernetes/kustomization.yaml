# kubectl apply -k deploy/kubernetes, after making the Secret: see docs/reference/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nginx.yaml, gateway.yaml, worker.yaml, catalogue.yaml, dashboard.yaml]
images:
  - {name: readnext, newName: registry.example/readnext, newTag: 0.2.0}
configMapGenerator:  # its name follows its content, so a change of settings rolls the pods
  - {name: readnext, files: [readnext.toml]}
