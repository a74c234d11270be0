# Tells who is in the lab's two groups, without reaching any host.
- name: List the groups
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Report
      ansible.builtin.debug:
        msg: "transport-lab:{{ [groups['replicas'] | default([]), groups['clients'] | default([])] | to_json | b64encode }}:"
