# Let an agent reach two hosts and read one repository through GitHub's API, with a token that it
# never sees:
#   holdfast run --policy agent-policy.yaml -- python3 agent.py
version: 1

network:
  allow:
    - example.com
    - files.example.org
    - GET,HEAD api.github.com/repos/octocat/Hello-World/**

secrets:
  GITHUB_TOKEN:
    hosts: [api.github.com]
