# No shell, no loader and no Node.
FROM scratch
COPY Dockerfile /
