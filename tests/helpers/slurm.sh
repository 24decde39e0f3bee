#!/bin/sh
# A Slurm cluster of a head and two nodes, each with a name, a network and processes of its own. It runs under the first
# process of new namespaces, with which all of it ends.
# usage: slurm.sh DIRECTORY
set -eu
cd "$1"

cat >slurm.conf <<TEXT
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=$1/state
SlurmdSpoolDir=$1/spool-%n
SlurmdPidFile=$1/%n.pid
SlurmdLogFile=$1/%n.log
SlurmctldLogFile=$1/head.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=pmix
TmpFS=/mnt
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node[1-2] CPUs=2
PartitionName=all Nodes=ALL Default=YES
TEXT
# slurmd loads a cgroup plug-in although nothing uses it. This one does nothing until then, and the real cgroups are
# hidden from it.
echo CgroupPlugin=cgroup/v1 >cgroup.conf
mount -t tmpfs -o mode=755 none /sys/fs/cgroup
mount -t tmpfs -o mode=755 none /run
printf '127.0.0.1 localhost\n10.77.0.100 head\n10.77.0.1 node1\n10.77.0.2 node2\n' >hosts
mount --bind hosts /etc/hosts
export SLURM_CONF="$1/slurm.conf" HWLOC_COMPONENTS=-gl

hostname head
ip link add switch type bridge
ip address add 10.77.0.100/24 dev switch
ip link set switch up
mungekey --keyfile "$1/munge.key"
munged --key-file "$1/munge.key" --socket /run/munge.socket --pid-file /run/munge.pid --seed-file /run/munge.seed \
    --log-file "$1/munge.log"
slurmctld

for number in 1 2; do
    node=node$number
    ip netns add $node
    ip link add $node master switch up type veth peer name eth0 netns $node
    ip -n $node address add 10.77.0.$number/24 dev eth0
    ip -n $node link set eth0 up
    ip -n $node link set lo up
    nsenter --net=/run/netns/$node unshare --uts --ipc --pid --fork --mount-proc \
        sh -c "hostname $node; mount -t tmpfs none /mnt; mount -t tmpfs none /dev/shm; slurmd -D 2>/dev/null & wait" &
done
until [ "$(sinfo -h -t idle -o %D)" = 2 ]; do sleep 0.1; done
