ARG BASE=python:3.13-slim-trixie

FROM ${BASE} AS wheel
WORKDIR /source
COPY requirements/build.txt ./
RUN python -m pip install --no-cache-dir --no-compile --require-hashes -r build.txt
COPY pyproject.toml README.md ./
COPY evalgate evalgate
RUN python -m hatchling build --target wheel

# The runner needs root, so there is no USER. pip stays, for Python evals that need other packages.
FROM ${BASE}
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /opt/evalgate

# The official images ship the standard library without bytecode, and every run starts a new container.
COPY requirements/runtime.txt ./
RUN python -m pip install --no-cache-dir --no-compile --only-binary :all: --require-hashes -r runtime.txt \
    && python -m compileall -q -j 0 /usr/local/lib

COPY entrypoint.py ./
COPY --from=wheel /source/dist/ ./
RUN python -m pip install --no-cache-dir --no-index --no-deps ./*.whl && rm ./*.whl && chmod 755 entrypoint.py \
    && python -c 'from evalgate.report.outputs import compile_templates; compile_templates()'

# No shell, which would drop INPUT_GITHUB-TOKEN. -I keeps files in the pull request's checkout from being imported.
ENTRYPOINT ["python", "-I", "-u", "/opt/evalgate/entrypoint.py"]
