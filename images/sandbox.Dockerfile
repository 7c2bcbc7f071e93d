# The sandbox of tasks that name no image: bash, git, Python and pytest, and nothing of the service.
# The context is a folder of wheels: see build.sh.
ARG BASE=python:3.12

FROM $BASE AS build
ARG INDEX=
COPY . /wheels
RUN python3 -m pip install -q --ignore-installed --no-warn-script-location --root /added \
      --find-links /wheels $INDEX pytest

FROM $BASE
RUN command -v git >/dev/null || { apt-get update \
 && apt-get install -y --no-install-recommends git && rm -r /var/lib/apt/lists; }
COPY --from=build /added/ /
WORKDIR /workspace
CMD ["bash"]
