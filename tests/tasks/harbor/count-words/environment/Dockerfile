FROM local/base:1
WORKDIR /app
COPY words.txt .
