FROM sallyport-base:2
RUN apt-get update && apt-get install -y --no-install-recommends python3-requests
