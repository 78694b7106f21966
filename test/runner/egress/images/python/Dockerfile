FROM sallyport-base:1
RUN apt-get update && apt-get install -y --no-install-recommends python3-requests
