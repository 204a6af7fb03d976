# The identity that the pods run as. Its cloud role gives access to the bucket: no key is kept in the cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: infusion
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::000000000000:role/infusion
