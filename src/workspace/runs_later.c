#include "workspace/runs_later.h"

#include <fnmatch.h>
#include <string.h>

const char *const runs_later_names[] = {
    /* Shells, and tools that act on entering a folder. */
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".envrc",
    ".gitconfig",
    ".profile",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    /* Git hooks that live in the work tree. */
    ".githooks",
    ".husky",
    ".pre-commit-config.yaml",
    /* Editors. */
    ".devcontainer",
    ".dir-locals.el",
    ".exrc",
    ".idea",
    ".nvim.lua",
    ".vscode",
    ".zed",
    /* Agents and MCP. */
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".mcp.json",
    NULL,
};

const char *const runs_later_git_names[] = {
    "commondir", "config", "config.worktree", "gitdir", "hooks", "info", NULL,
};

bool is_env_file_name(const char *name)
{
    return strcmp(name, ".env") == 0 || strcmp(name, ".env.local") == 0 ||
           fnmatch(".env.*.local", name, 0) == 0;
}
