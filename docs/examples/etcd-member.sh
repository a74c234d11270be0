#!/bin/sh
# One of three etcd members, on the first three hosts of `transport-lab exec`.
# Its data and its log go to the current folder.
exec etcd --name "r$LAB_HOST" --data-dir "r$LAB_HOST.etcd" --logger zap --log-outputs "r$LAB_HOST.log" \
  --listen-peer-urls "http://$LAB_ADDR:2380" --initial-advertise-peer-urls "http://$LAB_ADDR:2380" \
  --listen-client-urls "http://$LAB_ADDR:2379" --advertise-client-urls "http://$LAB_ADDR:2379" \
  --initial-cluster "r0=http://$LAB_ADDR_0:2380,r1=http://$LAB_ADDR_1:2380,r2=http://$LAB_ADDR_2:2380"
