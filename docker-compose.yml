# Needs POSTGRES_PASSWORD and ARMWISE_ADMIN_KEY, in the environment or in .env.
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: armwise
      POSTGRES_USER: armwise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it initialises, the server answers on its socket only.
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "armwise"]
      interval: 2s
      retries: 30

  armwise:
    build: .
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy
    environment:
      ARMWISE_DATABASE_URL: postgresql://armwise@database/armwise
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
      ARMWISE_ADMIN_KEY: ${ARMWISE_ADMIN_KEY:?set it to a long random string}
    ports:
      - 127.0.0.1:8000:8000
    stop_grace_period: 15s

volumes:
  database:
