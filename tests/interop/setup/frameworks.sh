#!/usr/bin/env bash
# Agent frameworks, each with its own server, in environments apart since their pins disagree.
set -euo pipefail

install() {
  local part=.interop/$1
  shift
  [[ "$(cat "$part/installed" 2>/dev/null)" == "$*" ]] && return
  python3 -m venv --clear "$part"
  "$part/bin/pip" install -q --no-compile "$@"
  echo "$*" >"$part/installed"
}

install langgraph 'langgraph-cli[inmem]==0.4.40' langgraph-api==0.16.7 langchain==1.7.1
install ag-ui-langgraph ag-ui-langgraph==0.0.47 langchain==1.7.1 fastapi==0.168.5 uvicorn==0.58.0
install adk google-adk==2.17.1
install openai-agents openai-agents==0.28.0 fastapi==0.168.5 uvicorn==0.58.0
install pydantic1 pydantic==1.10.27
